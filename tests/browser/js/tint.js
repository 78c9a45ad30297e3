// node tint.js FOLDER puts every kernel in FOLDER through Tint, the browsers' WGSL compiler.
import { readFileSync, readdirSync } from "node:fs";

import { gpu } from "./dawn.js";

const folder = process.argv[2];
const device = await (await gpu.requestAdapter()).requestDevice();
const names = readdirSync(folder);
let rejected = 0;
for (const name of names) {
  const code = readFileSync(`${folder}/${name}`, "utf8");
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  const error = await device.popErrorScope();
  // A warning would be printed in every user's console.
  if (error || messages.length > 0) {
    rejected += 1;
    console.log(`${name}: ${code.split("\n")[0]}\n${error?.message ?? messages[0].message}`);
  }
}
console.log(`Tint took ${names.length - rejected} of ${names.length} kernels`);
process.exit(rejected === 0 && names.length > 0 ? 0 : 1);
