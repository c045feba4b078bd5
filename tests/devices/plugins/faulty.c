/* A right fp32 tanh, but for one misbehaviour: -DFAULT='"name"' in -DPASS=n. It strikes only
 * tensors of 13 elements, so that other cases show that the run goes on. */

#define _POSIX_C_SOURCE 200809L

#include <gradcheck/plugin.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef PASS
#define PASS GC_FORWARD
#endif
#ifndef DETERMINISTIC
#define DETERMINISTIC 0
#endif

static int is(const char* fault) { return strcmp(FAULT, fault) == 0; }

static int struck(const gc_call* call) { return gc_size(&call->inputs[0]->value) == 13; }

static float* at(const DLTensor* tensor, int64_t i, int ignore_strides) {
    return (float*)tensor->data + (ignore_strides ? i : i * tensor->strides[0]);
}

static void hang(void) {
    for (;;) {
        pause();
    }
}

/* Leaves the numbers of this process and of a child in a file, for a test to watch them. */
static void hang_with_a_child(void) {
    const pid_t child = fork();
    if (child != 0) {
        FILE* file = fopen("pids.tmp", "w");
        fprintf(file, "%d %d\n", (int)getpid(), (int)child);
        fclose(file);
        rename("pids.tmp", "pids");
    }
    signal(SIGTERM, SIG_IGN);
    hang();
}

static const char* break_down(gc_call* call) {
    printf("{last words");
    if (is("segfault")) {
        raise(SIGSEGV);
    } else if (is("segfault_leaving_a_child")) {
        if (fork() == 0) {
            hang();
        }
        raise(SIGSEGV);
    } else if (is("wild_write")) {
        *at(&call->inputs[0]->value, 100000, 1) = 1;
    } else if (is("abort")) {
        abort();
    } else if (is("exit")) {
        exit(0);
    } else if (is("killed")) {
        raise(SIGKILL); /* As the out-of-memory killer does. */
    } else if (is("hang")) {
        hang_with_a_child();
    } else if (is("flood")) {
        for (;;) {
            printf("{last words");
        }
    } else if (is("garble") && write(3, "not a reply", 11) == 11) {
        hang();
    } else if (is("forks")) {
        fork();
    } else if (is("forks_a_lingerer") && fork() == 0) {
        hang();
    } else if (is("lives_on_in_a_child") && fork() != 0) {
        _exit(0);
    } else if (is("error")) {
        return "out of registers";
    } else if (is("declines")) {
        call->unsupported = 1;
        return "no kernel for 13";
    }
    return NULL;
}

static void scribble(const gc_call* call, const DLTensor* result) {
    const gc_operand* x = call->inputs[0];
    const gc_operand* y = call->outputs[0];
    if (is("overrun")) {
        *at(result, 13, 0) = 1;
    } else if (is("adds_past_the_end")) {
        *at(result, 13, 0) += 1e-3f;
    } else if (is("underrun")) {
        *at(result, -1, 0) = 1;
    } else if (is("fills_gaps") && result->strides[0] > 1) {
        *at(result, 1, 1) = 0;
    } else if (is("overruns_input")) {
        *at(&x->value, 13, 0) = 1;
    } else if (is("reads_past_the_end")) {
        *at(result, 12, 0) += 0 * *at(&x->value, 13, 0);
    } else if (is("modifies_x")) {
        *at(&x->value, 5, 0) = 0;
    } else if (is("modifies_y")) {
        *at(&y->value, 5, 0) = 0;
    } else if (is("modifies_gy")) {
        *at(&y->grad, 5, 0) = 0;
    } else if (is("modifies_direction")) {
        *at(&x->tangent, 5, 0) = 0;
    } else if (is("unrepeatable") && mkdir("first_run", 0700) == 0) {
        *at(result, 3, 0) = nextafterf(*at(result, 3, 0), 0);
    }
}

static const char* run(gc_call* call, int32_t pass) {
    const int faulty = pass == PASS && struck(call);
    const char* failure = faulty ? break_down(call) : NULL;
    if (failure != NULL) {
        return failure;
    }
    call->saved = call;
    const gc_operand* x = call->inputs[0];
    const gc_operand* y = call->outputs[0];
    const DLTensor* result = pass == 0 ? &y->value : pass == 1 ? &x->grad : &x->grad2;
    for (int64_t i = 0; i < gc_size(result) - (faulty && is("skips_tail")); ++i) {
        const double t = tanh(*at(&x->value, i, faulty && is("ignores_x_strides")));
        double value = t;
        if (pass > 0) {
            value = *at(&y->grad, i, faulty && is("ignores_gy_strides")) * (1 - t * t);
        }
        if (pass == 2) {
            value *= -2 * t * *at(&x->tangent, i, 0);
            *at(&y->tangent, i, 0) = (float)(*at(&x->tangent, i, 0) * (1 - t * t));
        }
        float* target = at(result, i, faulty && is("ignores_result_strides"));
        *target = (float)value + (faulty && is("accumulates") ? *target : 0);
    }
    if (faulty) {
        scribble(call, result);
    }
    return NULL;
}

static void release(gc_call* call) {
    if (is("dies_releasing") && struck(call)) {
        abort();
    }
}

static void supports(const gc_call* call, gc_support* answer) {
    if ((is("dies_when_asked") && struck(call)) || is("hangs_reopening")) {
        abort();
    }
    if (is("forks_when_asked")) {
        fork();
    }
    if (is("refuses_strides") && call->inputs[0]->value.strides[0] != 1) {
        return;
    }
    if (call->dtype == GC_FP32 && call->inputs[0]->value.ndim == 1) {
        answer->order = is("first_order") ? 1 : 2;
        answer->reason = "nobody wrote it";
        answer->strides = 1;
        answer->output_strides = 1;
    }
}

__attribute__((constructor)) static void load(void) {
    if (is("forks_loading")) {
        fork();
    } else if (is("hangs_loading")) {
        hang_with_a_child();
    }
}

static const char* open_device(void) {
    puts("{opening");
    if (is("dies_opening")) {
        abort();
    }
    if (is("forks_opening")) {
        fork();
    }
    if (is("hangs_opening") || (is("hangs_reopening") && mkdir("opened", 0700) != 0)) {
        hang_with_a_child();
    }
    return is("no_hardware") ? "the board is unplugged" : NULL;
}

const gc_plugin* gradcheck_plugin(void) {
    static const char* const ops[] = {"tanh", NULL};
    static gc_plugin plugin = {
        GC_PLUGIN_HEADER,     .name = "faulty",   .ops = ops,
        .supports = supports, .run = run,         .open = open_device,
        .release = release,   .policy = "strict", .deterministic = DETERMINISTIC,
    };
    plugin.abi_major += is("next_major");
    plugin.abi_minor += is("next_minor");
    if (is("no_run")) {
        plugin.run = NULL;
    } else if (is("tiny_struct")) {
        plugin.struct_size = 16;
    } else if (is("bad_policy")) {
        plugin.policy = "{\"teir\": \"eager\"}";
    } else if (is("misspelt_policy")) {
        plugin.policy = "{\"ops\": [\"tnah\"], \"tier\": \"strict\"}";
    }
    return &plugin;
}
