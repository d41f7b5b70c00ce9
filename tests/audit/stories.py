"""What can happen to a fleet. Each story changes a history, and returns the lives that must be named."""

from math import inf

from tests.audit.history import DAY, HOUR, History, Life

LOSS, DEAD, NONE = ([(-inf, inf, factor)] for factor in (0.85, 0.3, 0.0))


def _due(check, lives, since=None):
    return {life.instance: (check, life.start if since is None else since) for life in reversed(lives)}


def _one(history, at):
    return history.running(at)[0]


def nothing(history, at):
    return {}


def dead_drafter(history, at):
    _one(history, at).accept = [(at, inf, 0.3)]
    return _due("accept-collapse", [_one(history, at)], at)


def dead_drafter_at_a_restart(history, at):
    return _due("accept-collapse", [history.replace(_one(history, at), at, same_name=True, accept=DEAD)])


def loss_on_one_pod(history, at):
    _one(history, at).accept = [(at, inf, 0.85)]
    return _due("accept-regression", [_one(history, at)], at)


def loss_that_heals(history, at):
    _one(history, at).accept = [(at, at + 12 * HOUR, 0.85)]
    return _due("accept-regression", [_one(history, at)], at)


def loss_at_a_restart(history, at):
    return _due("accept-regression", [history.replace(_one(history, at), at, same_name=True, accept=LOSS)])


def loss_on_a_new_pod(history, at):
    return _due("accept-regression", [history.replace(_one(history, at), at, accept=LOSS)])


def bad_rollout(history, at, seconds=HOUR, **changes):
    return _due("accept-regression", history.roll(at, seconds, **({"accept": LOSS} | changes)))


def bad_rollout_in_place(history, at):
    return bad_rollout(history, at, same_name=True)


def bad_rollout_at_once(history, at):
    return bad_rollout(history, at, 0, same_name=True)


def slow_bad_rollout(history, at):
    return bad_rollout(history, at, 20 * HOUR)


def bad_rollout_undone(history, at):
    due = bad_rollout(history, at)
    history.roll(at + 5 * HOUR, HOUR)
    return due


def bad_rollout_to_most(history, at):
    return bad_rollout(history, at, pods=history.pods * 3 // 4 or 1)


def longer_drafts_that_accept_less(history, at):
    return bad_rollout(history, at, k=5, accept=[(-inf, inf, 0.72)])


def dead_rollout(history, at):
    return _due("accept-collapse", history.roll(at, HOUR, accept=DEAD))


def drafter_dropped(history, at):
    return _due("accept-regression", history.roll(at, HOUR, k=0))


def blow_up(history, at):
    return _due("block-blowup", [history.replace(_one(history, at), at, same_name=True, alignment=13_824)])


def blow_up_everywhere(history, at):
    return _due("block-blowup", history.roll(at, HOUR, alignment=13_824))


def cache_stops_hitting(history, at):
    _one(history, at).hit = [(at, inf, 0.0)]
    return _due("cache-miss", [_one(history, at)], at)


def cache_stops_hitting_everywhere(history, at):
    return _due("cache-miss", history.roll(at, HOUR, hit=NONE))


def caching_turned_off(history, at):
    return _due("cache-miss", history.roll(at, HOUR, caching=False))


def eviction_everywhere(history, at):
    history.hit = [(at, inf, 0.2)]
    for life in history.running(at):
        life.preempted_from = at
    return _due("hit-rate-drop", history.running(at), at)


def good_rollout(history, at):
    history.roll(at, 3 * HOUR, accept=[(-inf, inf, 1.15)], hit=[(-inf, inf, 1.4)])
    return {}


def shorter_drafts(history, at):
    history.roll(at, HOUR, k=3)
    return {}


def harder_traffic_during_a_rollout(history, at):
    history.roll(at, 2 * HOUR)
    history.accept, history.hit = [(at + HOUR, inf, 0.8)], [(at + HOUR, inf, 0.5)]
    return {}


def very_hard_traffic(history, at):
    history.accept, history.hit = [(at, at + 6 * HOUR, 0.5)], [(at, at + 6 * HOUR, 0.0)]
    return {}


def a_burst_on_one_pod(history, at):
    _one(history, at).accept = [(at, at + HOUR, 0.75)]
    return {}


def a_pod_with_a_tenant_of_its_own(history, at):
    tenant = _one(history, at)
    tenant.accept, tenant.prompt = [(at, inf, 0.8)], [(at, inf, 3)]
    return {}


def a_pod_with_one_system_prompt(history, at):
    history.lives.append(Life("one-prompt:8000", at, one_prefix=27_648))
    return {}


def scaling_by_day(history, at):
    for day in range(int(history.seconds // DAY)):
        starts = (day * DAY + 3 * HOUR + 200 * number for number in range(history.pods // 2))
        history.lives += [Life(f"extra-{start}:8000", start, start + 8 * HOUR) for start in starts]
    return {}


def a_restart_loop(history, at):
    for number in range(12):
        history.replace(history.lives[-1], at + 700 * number, same_name=True)
    return {}


FAULTS = (
    *(dead_drafter, dead_drafter_at_a_restart, dead_rollout, drafter_dropped),
    *(loss_on_one_pod, loss_that_heals, loss_at_a_restart, loss_on_a_new_pod),
    *(bad_rollout, bad_rollout_in_place, bad_rollout_at_once, slow_bad_rollout),
    *(bad_rollout_undone, bad_rollout_to_most, longer_drafts_that_accept_less),
    *(blow_up, blow_up_everywhere),
    *(cache_stops_hitting, cache_stops_hitting_everywhere, caching_turned_off, eviction_everywhere),
)
HARMLESS = (
    *(nothing, good_rollout, shorter_drafts, harder_traffic_during_a_rollout, very_hard_traffic),
    *(a_burst_on_one_pod, a_pod_with_a_tenant_of_its_own, a_pod_with_one_system_prompt),
    *(scaling_by_day, a_restart_loop),
)


def ordinary_life(history):
    """In the first half: a healthy rollout, a restart and a gap. One pod is nearly idle throughout."""
    if history.pods > 4:
        history.lives.append(Life("idle:8000", load=0.001))
    history.roll(history.seconds * 0.2, HOUR)
    history.replace(history.running(history.seconds * 0.3)[-1], history.seconds * 0.3, same_name=True)
    history.gaps.append((history.seconds * 0.4, history.seconds * 0.42))


def eventful_month(**changes):
    """40 pods with each kind of fault at a time of its own, and the lives that must be named."""
    history = History(30 * DAY, **changes)
    ordinary_life(history)
    due = {}
    for day, story in enumerate((dead_drafter, loss_on_one_pod, blow_up, cache_stops_hitting), 14):
        history.lives.sort(key=lambda life: life.instance in due or life.load < 1)
        due |= story(history, day * DAY)
    history.roll(21 * DAY, HOUR)
    return history, due | bad_rollout(history, 26 * DAY)


def mistakes(history, due, servers, within=HOUR):
    """What `servers`, as in the JSON, gets wrong. An idle pod need not be named."""
    idle = {life.instance for life in history.lives if life.load < 0.1}
    wrong = []
    for server in servers:
        found = {each["id"]: each for each in server["checks"] if each["state"] in ("regressed", "suspected")}
        check, since = due.get(server["name"], (None, None))
        wrong += [("false", server["name"], each["summary"]) for name, each in found.items() if name != check]
        if check and check not in found and server["name"] not in idle:
            wrong.append(("missed", server["name"], check))
        elif check in found and abs(off := found[check]["since"] - history.began - since) > within:
            wrong.append(("mistimed", server["name"], f"by {off:.0f} s"))
    return wrong
