// Makes a real device act as a small or a faulty one.

// WebGPU grants no limit below its defaults, so the device only claims these.
export function lowerLimits(device) {
  const lowered = {
    maxStorageBufferBindingSize: 16 << 10,
    maxBufferSize: 64 << 10,
    maxComputeWorkgroupsPerDimension: 8,
  };
  const real = device.limits;
  const value = new Proxy({}, { get: (_, name) => lowered[name] ?? real[name] });
  Object.defineProperty(device, "limits", { value });
}

function alterNext(device, method, alter) {
  const value = (descriptor) => {
    delete device[method];
    return device[method](alter(descriptor));
  };
  Object.defineProperty(device, method, { value, configurable: true });
}

export function spoilNextShader(device) {
  alterNext(device, "createShaderModule", (shader) => ({ ...shader, code: `${shader.code}\nalias A = NoSuchType;` }));
}

export function refuseNextBuffer(device) {
  alterNext(device, "createBuffer", (buffer) => ({ ...buffer, size: 2 ** 40 }));
}
