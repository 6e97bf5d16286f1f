/** One run's steps, as spans of time in lanes. */
export class Timeline {
  #start = performance.now();
  #end;
  /** The lane of each call in progress. */
  #laneOf = new Map();

  constructor(calls, lanes) {
    this.lanes = Array.from({ length: lanes }, () => []);
    this.counts = { waiting: calls, active: 0, done: 0, retries: 0, failed: 0, cancelled: 0 };
  }

  seconds() {
    return ((this.#end ?? performance.now()) - this.#start) / 1000;
  }

  finish() {
    this.#end = performance.now();
  }

  record(call, step) {
    const now = this.seconds();
    const isRetry = this.#laneOf.has(call);
    const last = this.#laneOf.get(call)?.at(-1);
    if (last) last.end ??= now;

    switch (step) {
      case "started":
        if (isRetry) this.counts.retries += 1;
        else this.#seat(call);
      // falls through
      case "retrying":
        this.#laneOf.get(call).push({ call, kind: step, start: now });
        break;
      case "done":
      case "failed":
      case "cancelled":
        this.counts[this.#laneOf.delete(call) ? "active" : "waiting"] -= 1;
        this.counts[step] += 1;
        break;
      default:
        last.kind = step;
    }
  }

  #seat(call) {
    const taken = new Set(this.#laneOf.values());
    this.#laneOf.set(call, this.lanes.find(lane => !taken.has(lane)));
    this.counts.waiting -= 1;
    this.counts.active += 1;
  }
}
