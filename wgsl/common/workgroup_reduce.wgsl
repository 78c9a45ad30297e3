// A block reduction for each team of a workgroup: a fixed radix-4 tree in workgroup memory, for a commutative monoid.
// There are `params.teams` of `params.team_size` threads, and any threads left over are inactive.
var<workgroup> team_states: array<State, 256>;

struct Member {
    team: u32,
    rank: u32,
    is_active: bool,
}

// A thread's team and its rank there. Threads go round-robin to sets of `params.interleave` teams, so that teams on
// neighbouring lines read coalesced. The reciprocals have 16 fraction bits, and take the place of divisions.
fn member_of(thread: u32) -> Member {
    let cycle = (thread * params.interleave_reciprocal) >> 16u;
    let team_set = (cycle * params.team_size_reciprocal) >> 16u;
    let team = thread - (cycle - team_set) * params.interleave;
    return Member(team, cycle - team_set * params.team_size, thread < params.teams * params.team_size);
}

// Every thread must call this, and gets its own team's total. Between two calls there must be a barrier.
fn team_total(own: State, thread: u32) -> State {
    if params.team_size == 1u {
        return own;
    }
    // States are stored rank-major, so the threads that have work in each round are the first ones.
    let member = member_of(thread);
    team_states[select(thread, member.rank * params.teams + member.team, member.is_active)] = own;
    for (var remaining = params.team_size; remaining > 1u; remaining = (remaining + 3u) / 4u) {
        let kept = (remaining + 3u) / 4u * params.teams;
        workgroupBarrier();
        if thread < kept {
            let count = remaining * params.teams;
//% for i in [1, 2, 3]
            let other{{ i }} = select_state(IDENTITY, team_states[min(thread + {{ i }}u * kept, 255u)], thread + {{ i }}u * kept < count);
//% endfor
            team_states[thread] = renormalised(combine(combine(team_states[thread], other1), combine(other2, other3)));
        }
    }
    workgroupBarrier();
    return team_states[member.team];
}
