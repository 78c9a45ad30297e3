//! Takes this library's dispatches out of the command buffers, and runs them when those are submitted.
//!
//! wgpu gives each compute pass a command buffer of its own. So lavapipe can run everything before a pass of
//! ours, and everything after it: copies, clears and the caller's own shaders keep their order.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::{ptr, slice};

use ash::vk;

use crate::compile::Kernel;
use crate::driver::DEVICE;
use crate::translate;
use crate::workgroup::{Binding, Dispatch};

/// Vulkan uses a destroyed object's handle again, and the new object then replaces the old one here.
#[derive(Default)]
struct Objects {
    /// `None` for a shader that is not ours.
    modules: HashMap<vk::ShaderModule, Option<Arc<Kernel>>>,
    pipelines: HashMap<vk::Pipeline, Option<Arc<Kernel>>>,
    sets: HashMap<vk::DescriptorSet, BTreeMap<u32, Binding>>,
    recordings: HashMap<vk::CommandBuffer, Recording>,
}

#[derive(Default)]
struct Recording {
    kernel: Option<Arc<Kernel>>,
    /// By group and binding.
    bound: BTreeMap<(u32, u32), Binding>,
    dispatches: Vec<Dispatch>,
}

fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(Mutex::default);
    OBJECTS.lock().expect("a panic ends the process")
}

/// # Safety
/// Unless `count` is 0, `first` must point at that many items.
unsafe fn list<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller vouches for the items.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count as usize) } }
}

hooks! {
    fn vkCreateShaderModule(
        device: vk::Device,
        info: &vk::ShaderModuleCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        module: &mut vk::ShaderModule,
    ) -> vk::Result = |next| {
        // SAFETY: the caller gives the code's size in bytes.
        let spirv = unsafe { list(info.p_code, info.code_size as u32 / 4) };
        let kernel = translate::our_source(spirv).map(|source| Arc::new(Kernel::build(&source)));
        // lavapipe would take long to compile what it will never run.
        let info = if kernel.is_some() { &info.code(&translate::EMPTY_KERNEL) } else { info };
        // SAFETY: these are the caller's own arguments, or a valid module in place of its code.
        let result = unsafe { next(device, info, allocator, module) };
        objects().modules.insert(*module, kernel);
        result
    }

    fn vkCreateComputePipelines(
        device: vk::Device,
        cache: vk::PipelineCache,
        count: u32,
        info: &vk::ComputePipelineCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        pipeline: &mut vk::Pipeline,
    ) -> vk::Result = |next| {
        assert_eq!(count, 1, "wgpu makes one pipeline at a time");
        // SAFETY: these are the caller's own arguments.
        let result = unsafe { next(device, cache, count, info, allocator, pipeline) };
        let mut objects = objects();
        let kernel = objects.modules[&info.stage.module].clone();
        objects.pipelines.insert(*pipeline, kernel);
        result
    }

    fn vkUpdateDescriptorSets(
        device: vk::Device,
        count: u32,
        writes: *const vk::WriteDescriptorSet,
        copy_count: u32,
        copies: *const vk::CopyDescriptorSet,
    ) = |next| {
        // SAFETY: the caller's lists are as long as it says, and its buffers have their memory.
        unsafe {
            for write in list(writes, count) {
                let Some(range) = write.p_buffer_info.as_ref() else { continue };
                // lavapipe's device addresses are the host's.
                let buffer = vk::BufferDeviceAddressInfo::default().buffer(range.buffer);
                let start = (DEVICE.wait().fp_v1_2().get_buffer_device_address)(device, &buffer);
                let binding = Binding { address: start + range.offset, bytes: range.range };
                objects().sets.entry(write.dst_set).or_default().insert(write.dst_binding, binding);
            }
            next(device, count, writes, copy_count, copies);
        }
    }

    fn vkBeginCommandBuffer(commands: vk::CommandBuffer, info: &vk::CommandBufferBeginInfo) -> vk::Result = |next| {
        objects().recordings.insert(commands, Recording::default());
        // SAFETY: these are the caller's own arguments.
        unsafe { next(commands, info) }
    }

    fn vkCmdBindPipeline(commands: vk::CommandBuffer, point: vk::PipelineBindPoint, pipeline: vk::Pipeline) = |next| {
        if point == vk::PipelineBindPoint::COMPUTE {
            let Objects { pipelines, recordings, .. } = &mut *objects();
            recordings.entry(commands).or_default().kernel = pipelines[&pipeline].clone();
        }
        // SAFETY: these are the caller's own arguments.
        unsafe { next(commands, point, pipeline) }
    }

    fn vkCmdBindDescriptorSets(
        commands: vk::CommandBuffer,
        point: vk::PipelineBindPoint,
        layout: vk::PipelineLayout,
        group: u32,
        count: u32,
        set: &vk::DescriptorSet,
        offset_count: u32,
        offsets: *const u32,
    ) = |next| {
        assert_eq!(count, 1, "wgpu binds one group at a time");
        let Objects { sets, recordings, .. } = &mut *objects();
        // The only group of ours with a dynamic offset has one binding.
        // SAFETY: the caller's list is as long as it says.
        let offset = unsafe { list(offsets, offset_count) }.first().map_or(0, |&offset| u64::from(offset));
        for (&index, binding) in sets.get(set).into_iter().flatten() {
            let moved = Binding { address: binding.address + offset, ..*binding };
            recordings.entry(commands).or_default().bound.insert((group, index), moved);
        }
        // SAFETY: these are the caller's own arguments.
        unsafe { next(commands, point, layout, group, count, set, offset_count, offsets) }
    }

    fn vkCmdDispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) = |next| {
        let mut objects = objects();
        let Recording { kernel, bound, dispatches } = objects.recordings.entry(commands).or_default();
        match kernel.clone() {
            Some(kernel) => {
                let bindings = kernel.slots.iter().map(|slot| bound[slot]).collect();
                dispatches.push(Dispatch { kernel, bindings, grid: [x, y, z] });
            }
            // SAFETY: these are the caller's own arguments.
            None => unsafe { next(commands, x, y, z) },
        }
    }

    fn vkQueueSubmit(queue: vk::Queue, count: u32, submission: *const vk::SubmitInfo, fence: vk::Fence) -> vk::Result = |next| {
        assert_eq!(count, 1, "wgpu makes one submission at a time");
        // SAFETY: each of the caller's command buffers is submitted once, in order. lavapipe runs submissions
        // in order too, so the semaphores and the fence can all go with the last part. Our dispatches run
        // while the queue is idle, and wgpu keeps their buffers until that last part has finished.
        unsafe {
            let submission = *submission;
            let mut rest = list(submission.p_command_buffers, submission.command_buffer_count);
            let take = |commands| std::mem::take(&mut objects().recordings.entry(commands).or_default().dispatches);
            while let Some((at, pass)) = rest.iter().copied().map(take).enumerate().find(|(_, pass)| !pass.is_empty()) {
                let before = vk::SubmitInfo::default().command_buffers(&rest[..=at]);
                next(queue, 1, ptr::from_ref(&before), vk::Fence::null()).result().expect("lavapipe takes the work");
                DEVICE.wait().queue_wait_idle(queue).expect("lavapipe finishes the work");
                pass.iter().for_each(|dispatch| dispatch.run());
                rest = &rest[at + 1..];
            }
            next(queue, 1, ptr::from_ref(&submission.command_buffers(rest)), fence)
        }
    }
}
