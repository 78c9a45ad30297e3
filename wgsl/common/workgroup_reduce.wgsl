// Combines the states of each team of a workgroup, in a fixed tree. The monoid must be commutative.
// There are `params.teams` of `params.team_size` threads, and any left over belong to none.
var<workgroup> team_states: array<State, 256>;

struct Seat {
    team: u32,
    member: u32,
    is_taken: bool,
}

// Neighbouring threads go to `params.abreast` teams in turn, until those are full. `params.per_abreast` and
// `params.per_team` are 2^16 over that number and over a team's size.
fn seat_of(thread: u32) -> Seat {
    let turn = (thread * params.per_abreast) >> 16u;
    let batch = (turn * params.per_team) >> 16u;
    let team = thread - (turn - batch) * params.abreast;
    return Seat(team, turn - batch * params.team_size, thread < params.teams * params.team_size);
}

// Every thread must call this, and gets its own team's total. Between two calls there must be a barrier.
fn team_total(own: State, thread: u32) -> State {
    if params.team_size == 1u {
        return own;
    }
    // With the teams interleaved, the threads that have work in each round are the first ones.
    let seat = seat_of(thread);
    team_states[select(thread, seat.member * params.teams + seat.team, seat.is_taken)] = own;
    for (var left = params.team_size; left > 1u; left = (left + 3u) / 4u) {
        let kept = (left + 3u) / 4u * params.teams;
        workgroupBarrier();
        if thread < kept {
            let count = left * params.teams;
//% for i in [1, 2, 3]
            let other{{ i }} = either(IDENTITY, team_states[min(thread + {{ i }}u * kept, 255u)], thread + {{ i }}u * kept < count);
//% endfor
            team_states[thread] = settled(combine(combine(team_states[thread], other1), combine(other2, other3)));
        }
    }
    workgroupBarrier();
    return team_states[seat.team];
}
