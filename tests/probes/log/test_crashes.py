import pytest

from tests.support import logs
from tests.support.logs import MAIN, STEP, facts_of, logged, printed, traceback

CAUSED = ["", "The above exception was the direct cause of the following exception:", ""]
DURING = ["", "During handling of the above exception, another exception occurred:", ""]
HANDLER = ("vllm/entrypoints/openai/serving.py", "create_completion", "await check(request)")
FAULT = traceback("ValueError: too long", STEP)
NO_MODULE = traceback("ModuleNotFoundError: No module named 'extra'", STEP)
ENGINE_DEAD = traceback("vllm.v1.engine.exceptions.EngineDeadError: see above", STEP)
GROUP = ["  + Exception Group Traceback (most recent call last):"]
GROUP += [f"  | {line}" for line in traceback("ExceptionGroup: tasks (1 sub-exception)", STEP)[1:]]
GROUP += ["  +-+------- 1 -------", *(f"    | {line}" for line in FAULT), "    +-------", *DURING, *FAULT]

SURVIVED = {
    "bad request": logged("Error in preprocessing", *FAULT, level="ERROR", module="serving_chat.py"),
    "printed bad request": printed(traceback("ValueError: too long", HANDLER)),
    "many bad requests": printed(traceback("ValueError: too long", HANDLER)) * 100,
    "asgi": printed(["ERROR:    Exception in ASGI application", *FAULT, *DURING, *FAULT]),
    "asgi group": printed(["ERROR:    Exception in ASGI application", *GROUP]),
    "warning": logged(*FAULT, level="WARNING"),
    "disconnect": printed(traceback("starlette.requests.ClientDisconnect", STEP)),
    "optional import": printed(NO_MODULE) + logged("Using the fallback", process=logs.API),
    "utility call": logged("Invocation of add_lora method failed", *FAULT, level="ERROR"),
    "thread": printed(["Exception in thread usage:", *FAULT]),
    "finaliser": printed(["Exception ignored in: <function close>", *FAULT]),
    "answered since": printed(FAULT) + logs.access(),
    "working since": logged(*FAULT, level="ERROR", module="multiproc_executor.py") + logs.throughput(),
    "ctrl-c": printed(FAULT + DURING + traceback("KeyboardInterrupt", MAIN)) + printed(ENGINE_DEAD),
    "shutdown": logged("[shutdown] EngineCore: trigger received signal=SIGTERM") + printed(ENGINE_DEAD),
}


@pytest.mark.parametrize("name", SURVIVED)
def test_a_survived_traceback_is_no_crash(name):
    assert facts_of(logs.start() + logs.access() * 60 + SURVIVED[name]).crash is None


@pytest.mark.parametrize("name", [name for name in SURVIVED if name not in ("ctrl-c", "shutdown")])
def test_a_survived_traceback_does_not_hide_the_real_one(name):
    facts = facts_of(logs.start() + SURVIVED[name] + logs.crash("page-unify"))
    assert facts.crash.message == "AssertionError"


def test_keeps_the_root_cause_without_prefixes():
    crash = facts_of(logs.start() + logs.engine_failure(traceback("KeyError: 4", STEP))).crash
    assert (crash.message, crash.frames) == ("KeyError: 4", ("engine/core.py:7 in run_engine_core",))
    assert crash.text.split("\n") == [*traceback("", STEP)[1:3], "KeyError: 4"]


def test_a_crash_stands_though_the_api_server_outlives_it():
    after = logs.access() + logs.throughput() + printed(ENGINE_DEAD * 100 + ["INFO:     Shutting down"])
    log = logs.start() + logged("EngineCore encountered a fatal error.", *FAULT, level="ERROR") + after
    assert facts_of(log).crash.message == "ValueError: too long"


def test_a_v0_crash_needs_no_announcement():
    log = logs.v0_start() + logged(*FAULT, level="ERROR", process="", module="engine.py") + logs.access()
    assert facts_of(log).crash.message == "ValueError: too long"


@pytest.mark.parametrize(
    ("link", "outer", "root"),
    [
        (CAUSED, "RuntimeError: wrapped", "ValueError: too long"),
        (DURING, "RuntimeError: the fallback failed", "RuntimeError: the fallback failed"),
        (DURING, "AsyncEngineDeadError: see above", "ValueError: too long"),
    ],
)
def test_finds_the_root_of_a_chain(link, outer, root):
    assert facts_of(logs.engine_failure(FAULT + link + traceback(outer, STEP))).crash.message == root


def test_interleaved_workers_are_told_apart():
    def worker(rank, exception, frame):
        lines = ("WorkerProc hit an exception.", *traceback(exception, frame))
        process = f"(Worker_TP{rank} pid=3{rank})"
        return logged(*lines, level="ERROR", process=process, module="multiproc_executor.py")

    bystander = worker(0, "RuntimeError: Connection closed by peer", STEP)
    culprit = worker(1, "AssertionError", logs.UNIFY)
    mixed = [line for pair in zip(bystander, culprit, strict=True) for line in pair]
    echo = logs.engine_failure(traceback("RuntimeError: Worker failed with error ''", STEP))
    assert facts_of(logs.start() + mixed + echo).crash == facts_of(culprit).crash
    assert facts_of(culprit).crash.frames == ("core/kv_cache_utils.py:7 in unify_kv_cache_spec_page_size",)


@pytest.mark.parametrize("dress", [list, printed, lambda lines: logged(*lines, level="ERROR")])
def test_an_excerpt_of_the_fatal_frames_is_a_crash(dress):
    facts = facts_of(dress(traceback("AssertionError", STEP, logs.UNIFY)[2:]))
    assert (facts.recognised, facts.crash.message) == (True, "AssertionError")


def test_a_log_cut_inside_the_traceback_is_a_crash():
    crash = facts_of(logs.start() + logs.crash("page-unify")[:4]).crash
    assert (crash.message, len(crash.frames)) == ("", 1)


def test_a_killed_worker_is_a_crash_with_no_frames():
    words = "Worker proc VllmWorker-1 died unexpectedly, shutting down executor."
    assert facts_of(logs.start() + logged(words, level="ERROR")).crash.message == words


def test_a_validation_error_keeps_its_reason_and_not_its_input():
    exception = "pydantic_core.ValidationError: 1 validation error for Config\n"
    exception += "  Value error, no such dtype [input_value={'a': 'half-a-k...ey'}]"
    message = facts_of(printed(traceback(exception, MAIN))).crash.message
    assert "no such dtype" in message
    assert "half-a-k" not in message


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (", 'api_key': ['first-one', 'swordfish']", "refused swordfish"),
        (", 'hf_token': 'swordfish'", "refused xswordfishx"),
        (", 'model_tag': 'https://me:swordfish@models.example/m'", "refused swordfish"),
        ("", "sent Authorization: Bearer swordfish"),
        ("", "cannot reach redis://:swordfish@cache.example"),
        ("", "ran with --api-key swordfish"),
        ("", "failed on Request(prompt='my swordfish recipe')"),
        (", 'api_key': 'swordfish-and-chips'", "x" * 975 + " swordfish-and-chips"),
    ],
)
def test_keys_and_prompts_are_not_kept(arguments, text):
    facts = facts_of(
        logs.banner(arguments=arguments) + logs.engine_failure(traceback(f"OSError: {text}", STEP))
    )
    assert facts.crash.message.startswith(f"OSError: {text[:4]}")
    assert "sword" not in repr(facts)


def test_kept_text_is_bounded_and_harmless():
    lines = traceback("OSError: \x1b]0;title\x07" + "long " * 9000, *[STEP] * 200)
    crash = facts_of(logs.engine_failure(lines)).crash
    assert crash.message.isprintable()
    assert (len(crash.message), len(crash.frames), crash.text.count("\n")) == (1000, 6, 39)
