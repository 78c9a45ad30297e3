// Combines the states of each team of a workgroup, in a fixed tree. The monoid must be commutative.
// There are `params.teams` of `params.team_size` threads, and any left over belong to none.
var<workgroup> team_states: array<State, 256>;

struct Seat {
    team: u32,
    member: u32,
    is_taken: bool,
}

// A team's threads are neighbours, or with `params.alternates` the teams' threads alternate.
// `params.per_run` is 2^16 over the length of what repeats.
fn seat_of(thread: u32) -> Seat {
    let alternates = params.alternates != 0u;
    let run = (thread * params.per_run) >> 16u;
    let place = thread - run * select(params.team_size, params.teams, alternates);
    return Seat(select(run, place, alternates), select(place, run, alternates), thread < params.teams * params.team_size);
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
