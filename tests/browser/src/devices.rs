//! The suite's three devices, opened in a browser.

use std::cell::OnceCell;

use wasm_bindgen::prelude::wasm_bindgen;
use widetile::wgpu::webgpu::GpuDevice;
use widetile::{Gpu, wgpu};

#[wasm_bindgen(module = "/js/staging.js")]
extern "C" {
    #[wasm_bindgen(js_name = lowerLimits)]
    fn lower_limits(device: &GpuDevice);
    #[wasm_bindgen(js_name = spoilNextShader)]
    pub fn spoil_next_shader(device: &GpuDevice);
    #[wasm_bindgen(js_name = refuseNextBuffer)]
    pub fn refuse_next_buffer(device: &GpuDevice);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Native,
    Plain,
    Lowered,
}

thread_local! {
    static SHARED: OnceCell<&'static [Gpu; 3]> = const { OnceCell::new() };
}

pub async fn open_shared() {
    let gpus = [Gpu::new_async().await.unwrap(), Profile::Plain.open().await, Profile::Lowered.open().await];
    // Until their self-test has run, the device's own f16 conversions are not used.
    gpus[0].warm_up_async(&[], &[]).await.unwrap();
    SHARED.with(|shared| shared.set(Box::leak(Box::new(gpus)))).unwrap();
}

/// A browser's adapter gives one device only.
pub async fn request_device() -> (wgpu::Adapter, wgpu::Device, wgpu::Queue) {
    let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await.unwrap();
    let (device, queue) = adapter.request_device(&Default::default()).await.unwrap();
    (adapter, device, queue)
}

impl Profile {
    pub fn gpu(self) -> &'static Gpu {
        &SHARED.with(|shared| *shared.get().unwrap())[self as usize]
    }

    pub async fn open(self) -> Gpu {
        let (adapter, device, queue) = request_device().await;
        if self == Self::Lowered {
            lower_limits(device.as_webgpu().unwrap());
        }
        Gpu::from_wgpu(&adapter, device, queue).unwrap()
    }
}
