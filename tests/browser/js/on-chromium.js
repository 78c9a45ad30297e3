// node on-chromium.js FOLDER SEEDS [FILTER] runs the wasm build in FOLDER in headless Chromium, on SwiftShader.
// CHROMIUM names the program.
import { fileURLToPath } from "node:url";

import { launch } from "puppeteer-core";

const [folder, seeds, filter = ""] = process.argv.slice(2);
const browser = await launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  pipe: true,
  protocolTimeout: 0,
  args: [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--allow-file-access-from-files",
    "--disable-component-update",
    // Chromium's sandbox refuses to start as root.
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ],
});
try {
  const page = await browser.newPage();
  await page.exposeFunction("say", (text, end = "\n") => process.stdout.write(text + end));
  page.on("console", (message) => console.log(message.text()));
  // A panic ends its task without settling the promise that waits for it.
  const panic = new Promise((_, reject) => page.on("pageerror", reject));
  await page.goto(`file://${fileURLToPath(new URL("page.html", import.meta.url))}`);
  const run = async (folder, options) => {
    const [wasm, { runCases }] = await Promise.all([import(`${folder}/widetile_browser.js`), import("./cases.js")]);
    await wasm.default();
    await runCases(wasm, options, globalThis.say);
  };
  await Promise.race([panic, page.evaluate(run, folder, { filter, seeds: Number(seeds) })]);
} finally {
  await browser.close();
}
