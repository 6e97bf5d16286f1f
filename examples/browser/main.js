// The page's controls. The scheduling is all in src/lib.rs.
import init, { fanOut, runReadyTasks } from "./pkg/fanlane_browser.js";
import { draw } from "./draw.js";
import { Timeline } from "./timeline.js";

const CALLS = 120;
const element = id => document.getElementById(id);

let controller;
let timeline;
let frames = 0;

async function run() {
  controller?.abort("a new run began");
  const { signal } = (controller = new AbortController());
  const own = (timeline = new Timeline(CALLS, element("lanes").valueAsNumber));
  element("cancel").disabled = false;
  element("status").textContent = "Running…";

  const done = await fanOut(CALLS, own.lanes.length, signal, (index, step) => own.record(index, step));
  own.finish();
  if (own !== timeline) return;
  element("cancel").disabled = true;
  const ending = signal.aborted ? "Cancelled" : "Finished";
  element("status").textContent = `${ending}: ${done} of ${CALLS} done in ${own.seconds().toFixed(1)} s`;
}

async function runReady() {
  element("ready").disabled = true;
  const [start, framesBefore] = [performance.now(), frames];
  const done = await runReadyTasks(1_000_000);
  const millis = Math.round(performance.now() - start);
  element("ready-result").textContent =
    `${done.toLocaleString("en")} tasks in ${millis} ms, with ${frames - framesBefore} frames painted meanwhile.`;
  element("ready").disabled = false;
}

function paint() {
  frames += 1;
  draw(element("timeline"), timeline);
  for (const [name, count] of Object.entries(timeline.counts)) element(name).textContent = count;
  requestAnimationFrame(paint);
}

await init();
element("lanes").oninput = () => (element("lanes-shown").value = element("lanes").value);
element("lanes").oninput();
element("lanes").onchange = element("run").onclick = run;
element("cancel").onclick = () => controller.abort("the user cancelled");
element("ready").onclick = runReady;
element("run").disabled = element("ready").disabled = false;
run();
paint();
