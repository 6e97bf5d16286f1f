const assert = require("node:assert/strict");
const { readFile } = require("node:fs/promises");
const { createServer } = require("node:http");
const path = require("node:path");
const { after, afterEach, before, beforeEach, test } = require("node:test");
const { chromium } = require("playwright-core");

const TYPES = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".wasm": "application/wasm" };

const server = createServer((request, response) => {
  const file = path.join(__dirname, "..", path.normalize(request.url));
  readFile(file).then(
    body => response.setHeader("content-type", TYPES[path.extname(file)] ?? "text/plain").end(body),
    () => response.writeHead(404).end(),
  );
});

let browser, page, errors;

before(async () => {
  await new Promise(listening => server.listen(0, "127.0.0.1", listening));
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});

after(async () => {
  await browser?.close();
  server.close();
});

beforeEach(async () => {
  errors = [];
  page = await browser.newPage({ viewport: { width: 1100, height: 830 } });
  page.on("pageerror", error => errors.push(error));
  page.on("console", message => message.type() === "error" && errors.push(message.text()));
  await page.goto(`http://127.0.0.1:${server.address().port}/index.html`);
  await page.getByText("Running…").waitFor();
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(errors, []);
});

const screenshot = name => page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });

const untilAtLeast = (id, least) =>
  page.waitForFunction(([id, least]) => document.getElementById(id).textContent >= least, [id, least]);

/** The counters, once the next frame has been drawn. */
const counts = () =>
  page.evaluate(async () => {
    await new Promise(requestAnimationFrame);
    return Object.fromEntries([...document.querySelectorAll("dd")].map(dd => [dd.id, Number(dd.textContent)]));
  });

test("the lanes stay full, calls are retried, and every call settles", async () => {
  await untilAtLeast("done", 65);
  assert.equal((await counts()).active, 8);
  await screenshot("running");
  await page.getByText("Finished").waitFor();
  const { waiting, active, done, retries, failed, cancelled } = await counts();
  assert.deepEqual([waiting, active, cancelled, done + failed], [0, 0, 0, 120]);
  assert.ok(retries > 0);
  assert.match(await page.textContent("#status"), new RegExp(`: ${done} of 120`));
});

test("the slider starts a run with that many lanes, and the button cancels it", async () => {
  await page.getByLabel("Concurrency").fill("16");
  await untilAtLeast("done", 40);
  assert.equal((await counts()).active, 16);
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByText("Cancelled:").waitFor();
  const { waiting, active, done, failed, cancelled } = await counts();
  assert.deepEqual([waiting, active, done + failed + cancelled], [0, 0, 120]);
  assert.ok(cancelled > 0);
  await screenshot("cancelled");
});

test("the page paints during a million ready tasks", async context => {
  await page.getByRole("button", { name: "million" }).click();
  const result = await page.getByText("1,000,000 tasks in").textContent();
  context.diagnostic(result);
  assert.ok(result.match(/(\d+) frames/)[1] >= 5, result);
});

test("the page fits a phone", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  await untilAtLeast("done", 25);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  await screenshot("phone");
});

test("the same module runs in a worker", async () => {
  const { done, steps, ready } = await page.evaluate(() => {
    const source = `
      import init, { fanOut, runReadyTasks } from "${location.origin}/pkg/fanlane_browser.js";
      await init();
      const steps = {};
      const done = await fanOut(100, 100, new AbortController().signal, (_, step) => steps[step] = (steps[step] ?? 0) + 1);
      postMessage({ done, steps, ready: await runReadyTasks(100_000) });`;
    const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
    return new Promise((resolve, reject) => {
      worker.onmessage = message => resolve(message.data);
      worker.onerror = error => reject(new Error(error.message));
    });
  });
  assert.deepEqual([done, done + (steps.failed ?? 0), ready], [steps.done, 100, 100_000]);
  assert.equal(steps.started, 100 + steps.retrying);
});
