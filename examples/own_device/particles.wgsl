// The application's own shaders. Each workgroup takes 64 particles.

struct Particle {
    position: vec3<f32>,
    life: f32,
    velocity: vec3<f32>,
    aging: f32,
}

// The arguments of the indirect dispatch, and then the number of particles.
struct Counts {
    groups: vec3<u32>,
    alive: u32,
}

@group(0) @binding(0) var<storage, read_write> particles: array<Particle>;
@group(0) @binding(1) var<storage, read> counts: Counts;
// Stands for the screen: how many particles were drawn, and the sum of their heights.
@group(0) @binding(2) var<storage, read_write> drawn: array<atomic<u32>, 2>;

// Adds particles after those that are alive. `expected` in main.rs follows their speeds and lives.
@compute @workgroup_size(64)
fn emit(@builtin(global_invocation_id) id: vec3<u32>) {
    let velocity = vec3(1.0, f32(1u + id.x % 3u), 0.0);
    particles[counts.alive + id.x] = Particle(vec3(0.0), f32(1u + id.x % 16u), velocity, -1.0);
}

@compute @workgroup_size(64)
fn draw(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < counts.alive {
        atomicAdd(&drawn[0], 1u);
        atomicAdd(&drawn[1], u32(particles[id.x].position.y));
    }
}
