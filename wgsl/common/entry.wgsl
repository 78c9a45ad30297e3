// The entry point of a kernel whose workgroups each have a number, `group`.
//% macro for_each_group(threads=256)
@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
{{ caller() }}}
//% endmacro

// The entry point of a kernel in which each of 256 threads takes one `item` of `params.items`.
//% macro for_each_item()
@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let item = group * 256u + thread;
    if group >= params.end_group || item >= params.items {
        return;
    }
{{ caller() }}}
//% endmacro

// The same as `for_each_group`, for a kernel that is laid out for THREADS threads in subgroups of SUBGROUP. Each thread
// also has its `subgroup` and its `lane`.
//% macro for_each_group_of_subgroups()
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup_number: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    // Narrower subgroups than promised give a wrong answer, for the self-test to find, and no stray access.
    let subgroup = subgroup_number % (THREADS / SUBGROUP);
{{ caller() }}}
//% endmacro
