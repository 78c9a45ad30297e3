// Each runs its body once, and again if that is a float sum which has overflowed. See `monoid/float_sum`.

// For a thread that works alone. The body is written out twice, so that the first attempt pays nothing for the second.
//% macro thread_attempts()
//% if MAY_OVERFLOW
    {
        begin_attempt(0u);
{{ caller() }}
    }
    if is_finite_f32(watched) == 0u {
        begin_attempt(1u);
{{ caller() }}
    }
//% else
{{ caller() }}
//% endif
//% endmacro

// For a workgroup, all of which tries again if any thread must. Every thread must pass a barrier in the body.
//% macro workgroup_attempts()
//% if MAY_OVERFLOW
    for (var attempt = 0u; attempt < 2u; attempt++) {
        begin_attempt(attempt);
        if thread == 0u {
            overflow_flag = 0u;
        }
{{ caller() }}
        if is_finite_f32(watched) == 0u {
            overflow_flag = 1u;
        }
        if workgroupUniformLoad(&overflow_flag) == 0u {
            break;
        }
    }
//% else
{{ caller() }}
//% endif
//% endmacro
