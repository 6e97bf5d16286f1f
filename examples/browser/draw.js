const GUTTER = 30;
const AXIS = 24;
const PIXELS_PER_SECOND = 110;

/** Draws a timeline, scrolled so that its latest moment is in view. */
export function draw(canvas, timeline) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "600 11px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.textBaseline = "middle";

  const style = getComputedStyle(canvas);
  const use = color => (pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${color}`));
  const bar = (left, middle, length, thickness) => {
    pen.beginPath();
    pen.roundRect(left, middle - thickness / 2, length, thickness, 5);
    pen.fill();
  };

  const now = timeline.seconds();
  const from = Math.max(0, now - (width - GUTTER - 20) / PIXELS_PER_SECOND);
  const x = seconds => GUTTER + (seconds - from) * PIXELS_PER_SECOND;
  const pitch = (height - AXIS) / timeline.lanes.length;
  const thickness = Math.min(pitch - 5, 32);

  use("muted");
  for (let second = Math.ceil(from); x(second) < width - 12; second += 1) {
    pen.fillText(`${second} s`, x(second), height - 8);
  }

  timeline.lanes.forEach((spans, lane) => {
    const middle = (lane + 0.5) * pitch;
    use("muted");
    pen.fillText(lane + 1, 10, middle);
    use("track");
    bar(GUTTER, middle, width - GUTTER, thickness);

    for (const { call, kind, start, end = now } of spans) {
      const left = Math.max(x(start), GUTTER);
      const length = x(end) - left - 2;
      if (length <= 0) continue;
      if (kind === "retrying") {
        use("text");
        for (let dot = x(start) + 2; dot < left + length - 2; dot += 5) {
          if (dot > GUTTER) pen.fillRect(dot, middle - 1, 2, 2);
        }
        continue;
      }
      use(kind);
      bar(left, middle, length, thickness);
      use("page");
      if (length > 26) pen.fillText(call + 1, left + length / 2, middle + 0.5);
    }
  });

  use("text");
  pen.fillRect(x(now) - 1, 0, 1, height - AXIS);
}
