// Gives Node the WebGPU of a browser: Dawn, on lavapipe.
import { create, globals } from "webgpu";

export const gpu = create(["adapter=llvmpipe"]);

// wgpu looks for a window, and lists features by a method that Dawn's set lacks.
Object.assign(globalThis, globals, { Window: class {}, window: globalThis });
Object.defineProperty(globalThis, "navigator", { value: { gpu } });
globals.GPUSupportedFeatures.prototype.values ??= function () {
  return [...this].values();
};
