// Drives the server's page in Chromium, whose microphone plays the sample. scripts/check-page runs it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const { RUSHLIGHT, CHROMIUM } = process.env;
const [SAMPLE, KEY] = ["samples/hello.flac", "a/key(=)"];
const scratch = mkdtempSync(join(tmpdir(), "rushlight-page-"));
let server, browser, url;

before(async () => {
  server = spawn(RUSHLIGHT, ["serve", "--model", "tiny", "--port", "0", "--api-key", KEY]);
  url = await new Promise((resolve, reject) => {
    createInterface(server.stderr).on("line", (line) => line.includes("http://") && resolve(line.split(" ").at(-1)));
    server.on("exit", () => reject(new Error("the server has stopped")));
  });
  const speech = join(scratch, "speech.wav");
  execFileSync("sox", [SAMPLE, "-r", "48000", speech, "pad", "1", "60"]);
  const microphone = ["--use-fake-device-for-media-stream", `--use-file-for-fake-audio-capture=${speech}`];
  browser = await chromium.launch({ executablePath: CHROMIUM, args: microphone });
});

after(async () => {
  await browser?.close();
  server.kill();
  rmSync(scratch, { recursive: true });
});

/** Runs `steps` on a phone's screen, once the key is in. The page may ask nothing of other hosts, and throw nothing. */
function pageTest(name, steps, permissions = []) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 320, height: 640 }, permissions });
    const [page, faults] = [await context.newPage(), []];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.text().includes("Content Security") && faults.push(message.text()));
    page.on("request", (request) => request.url().includes(url) || faults.push(request.url()));
    await page.goto(url);
    await says(page, "alert", "needs its API key");
    await page.keyboard.type(`${KEY}\n`);
    await page.locator("#login").waitFor({ state: "hidden" });
    await steps(page);
    assert.deepEqual(faults, []);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it is too wide");
    await context.close();
  });
}

function says(page, role, text) {
  return page.getByRole(role).filter({ hasText: text }).waitFor();
}

async function drop(page, name, bytes) {
  const dataTransfer = await page.evaluateHandle(([name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0))], name));
    return transfer;
  }, [name, bytes.toString("base64")]);
  await page.dispatchEvent("#drop", "drop", { dataTransfer });
}

/** Does something that should play a word, and gives where the player stopped. */
async function played(page, act) {
  await page.evaluate(() => {
    const player = document.querySelector("audio");
    window.stopped = new Promise((resolve) => (player.onpause = () => resolve(player.currentTime)));
  });
  await act();
  return page.evaluate(() => window.stopped);
}

pageTest("a dropped file gives words that play, and each format as the command writes it", async (page) => {
  const name = `<img src=x onerror=alert(1)>${"long".repeat(20)}.flac`;
  await drop(page, name, readFileSync(SAMPLE));
  await says(page, "status", `${name}: 8 s of English`);
  assert.equal(await page.locator("img").count(), 0);

  const command = (format) => execFileSync(RUSHLIGHT, [SAMPLE, "-qm", "tiny", "--subtitles", "-f", format], { encoding: "utf8" });
  for (const format of ["txt", "json", "srt", "vtt", "tsv"]) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: format }).click()]);
    assert.ok(download.suggestedFilename().endsWith(`long.${format}`));
    assert.equal(readFileSync(await download.path(), "utf8"), command(format).replace(`,"file":"${SAMPLE}"`, ""));
  }
  const words = JSON.parse(command("json")).segments.flatMap((segment) => segment.words);
  const river = words.find(({ word }) => word === " river");
  const stopped = await played(page, () => page.getByRole("button", { name: "river" }).click());
  assert.ok(stopped > river.start && stopped < river.end + 1.5, `${stopped}`);
});

pageTest("the keyboard alone sets the language and names, gives a file and plays a word", async (page) => {
  await page.keyboard.press("Tab");
  await page.keyboard.type("Welsh");
  await page.keyboard.press("Tab");
  await page.keyboard.type("Ada Lovelace, Sinkhorn");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.evaluate(() => {
    const send = XMLHttpRequest.prototype.send;
    XMLHttpRequest.prototype.send = function (form) {
      window.keywords = form.getAll("keywords[]");
      send.call(this, form);
    };
  });
  const choosing = page.waitForEvent("filechooser");
  await page.evaluate(() => {});
  await page.keyboard.press("Enter");
  await (await choosing).setFiles(SAMPLE);
  await says(page, "status", "of Welsh");
  assert.deepEqual(await page.evaluate(() => window.keywords), ["Ada Lovelace", "Sinkhorn"]);

  const isOnWord = () => page.evaluate(() => document.activeElement.matches(".word"));
  for (let stops = 0; !(await isOnWord()); stops++) {
    assert.ok(stops < 20, "Tab does not reach the words");
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("ArrowRight");
  assert.ok(await page.locator(".word").nth(1).evaluate((word) => word === document.activeElement));
  assert.ok((await played(page, () => page.keyboard.press("Enter"))) > 0);
});

pageTest("each channel is a speaker, whose name stays text", async (page) => {
  const call = join(scratch, "call.wav");
  execFileSync("sox", [SAMPLE, call, "remix", "1", "1", "delay", "0", "9"]);
  await page.getByLabel("Each channel").check();
  await page.getByLabel("speakers' names").fill("<b>Ada");
  await drop(page, "call.wav", readFileSync(call));
  await says(page, "status", "call.wav:");
  assert.deepEqual(await page.locator("#transcript strong").allTextContents(), ["<b>Ada:", "B:"]);
});

pageTest("doubtful words are marked, and words stay text", async (page) => {
  const marked = await page.evaluate(async () => {
    const { render } = await import("./page/words.js");
    const words = [0.9, 0.2].map((probability) => ({ word: ` <b>${probability}`, start: 0, end: 1, probability }));
    const view = render([{ start: 0, end: 1, words }], () => {});
    return [view.textContent, ...[...view.querySelectorAll(".doubtful")].map((word) => word.textContent)];
  });
  assert.deepEqual(marked, ["<b>0.9 <b>0.2", "<b>0.2"]);
});

pageTest("speech shows while it is spoken, and can be played afterwards", async (page) => {
  await page.getByRole("button", { name: "Speak" }).click();
  await says(page, "region", "tonight");
  await says(page, "status", "Listening");
  await page.getByRole("button", { name: "Stop" }).click();
  await says(page, "status", "recording.wav:");
  assert.ok((await played(page, () => page.getByRole("button", { name: "remember" }).click())) > 3);
}, ["microphone"]);

pageTest("it says what went wrong", async (page) => {
  await drop(page, "notes.txt", Buffer.from("These are notes.\n".repeat(50)));
  await says(page, "alert", "notes.txt: ");
  await page.getByRole("button", { name: "Speak" }).click();
  await says(page, "alert", "microphone");
  await page.context().setOffline(true);
  await drop(page, "talk.flac", readFileSync(SAMPLE));
  await says(page, "alert", "could not be reached");
});
