// node on-dawn.js FOLDER SEEDS [FILTER] runs the wasm build in FOLDER on Dawn.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

import { runCases } from "./cases.js";
import "./dawn.js";

const [folder, seeds, filter = ""] = process.argv.slice(2);
const wasm = await import(pathToFileURL(`${folder}/widetile_browser.js`));
wasm.initSync({ module: readFileSync(`${folder}/widetile_browser_bg.wasm`) });
await runCases(wasm, { filter, seeds: Number(seeds) }, (text, end = "\n") => process.stdout.write(text + end));
// Open devices would keep Node running.
process.exit(0);
