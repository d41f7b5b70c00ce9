"""block-blowup, from the sizes of users' hits: each is a multiple of the hit alignment, and so is any sum."""

from math import log

from specwatch.audit.deployment import Deployment
from specwatch.audit.tracks import ENOUGH_REQUESTS, middle
from specwatch.layout.grid import HARMLESS_ALIGNMENT, explain_blowup, is_blowup
from specwatch.layout.prices import rounding_loss
from specwatch.layout.reuse import Group, Rules
from specwatch.model.result import Result, skipped
from specwatch_probes.prometheus.processes import Process

# n different sums share a factor m by luck with a chance of m to the -n.
ODDS_AGAINST_LUCK, LEAST_SUMS = 1e6, 4
LATEST_STEPS = 60
# With about one unit for each request, all may share one system prompt of just that length.
ONE_PREFIX = (0.75, 1.05)


def block_of(process: Process) -> int | None:
    sizes = (process.config.get(name, "") for name in ("effective_attention_block_size", "block_size"))
    return next((int(size) for size in sizes if size.isascii() and size.isdigit() and len(size) < 10), None)


class HitSizes:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._hits = {each: each.hits(each.first, each.last) for each in deployment.processes}
        self._blown: set[Process] = set()

    def alignment(self, process: Process) -> int | None:
        """Or a multiple of it, which traffic with few different prefixes gives."""
        unit, sums = self._hits[process]
        return unit if sums >= LEAST_SUMS and unit else None

    def judge(self, process: Process) -> Result:
        """Call it in order of start, since a blow-up is handed down."""
        if process.config.get("enable_prefix_caching") == "False" or "cached_tokens" not in process.gains:
            return skipped("Prefix caching is off, or its hits are not counted.")
        (unit, sums), block = self._hits[process], block_of(process)
        if not unit:
            return skipped("No request hit, so there is no alignment to measure.")
        stated = f"Cache hits land on multiples of {unit} tokens"
        figures = {"hit_alignment": unit, "different_hits": sums, "block_size": block}
        before = self._finer_before(process, unit)
        sound = before or block
        if unit <= HARMLESS_ALIGNMENT or not (before or is_blowup(unit, block or unit)):
            return Result("ok", f"{stated}, or a divisor of that.", figures)
        assert sound
        if sums < LEAST_SUMS or sums * log(unit / sound) < log(ODDS_AGAINST_LUCK):
            return Result("unknown", f"{stated}, but there are too few to rule out luck.", figures)
        traffic = process.total(process.first, process.last)
        per_request = traffic.cached_tokens / unit / traffic.requests if traffic.requests else None
        varied = (per_request or 0) > ONE_PREFIX[1] and traffic.requests >= ENOUGH_REQUESTS
        one_prefix = not varied and (per_request or 0) >= ONE_PREFIX[0] and not self._ever_more(process, unit)
        # A hybrid's block is large, and only a hybrid's groups can disagree by so much.
        if one_prefix or not (before or (varied and sound > HARMLESS_ALIGNMENT // 2)):
            return skipped(f"{stated}, which a few shared prefixes can do as well. A probe would tell.")

        self._blown.add(process)
        lost, sound_loss = rounding_loss(unit, False), rounding_loss(sound, False)
        explanation = explain_blowup(Rules((Group(unit),), unit), sound, 4 * unit, blocks_known=False)
        grew = not is_blowup(unit, block or sound) and (block or 0) > sound
        sure = bool(before) and (varied or self._hits_fell(process))
        finding = Result(
            "regressed" if sure else "suspected",
            f"{stated}, over {sums:,} different sums, "
            + (f"against {before} on the pods before it." if before else f"though the block is {block}."),
            figures | {"alignment_before": before},
            cost=f"At least {lost:,} tokens of a shared prefix are computed again per request, instead of "
            f"{sound_loss:,}. A prefix under {unit:,} tokens never hits.",
            cause="The block itself has grown, by a new version, dtype or flag."
            if grew
            else explanation.cause,
            remedy="Restore the earlier setting; `specwatch plan` shows what each gives."
            if grew
            else explanation.remedy,
            kind="above-baseline" if grew else "above-block",
            severity=lost,
        )
        sureness = (
            "Sure: it follows a restart, and the hits are of many sizes or fewer than before."
            if sure
            else "Likely: only prefixes of a few fixed lengths would look the same."
        )
        return self._deployment.dated(finding, process, process.first, process.last, sureness)

    def _finer_before(self, process: Process, unit: int) -> int | None:
        """The alignment that it lost at its start. Its elders' latest hits show that traffic is not why."""
        if unit <= HARMLESS_ALIGNMENT:
            return None
        for elder in self._deployment.elders(process):
            until = min(elder.last, process.first + LATEST_STEPS)
            latest, _ = elder.hits(until - LATEST_STEPS, until)
            if elder in self._blown or 0 < latest < unit:
                units = [self.alignment(each) for each in self._hits if each.first < process.first]
                finer = sorted(each for each in units if each and each < unit)
                return finer[len(finer) // 2] if finer else None
        return None

    def _ever_more(self, process: Process, unit: int) -> bool:
        """Whether some steps had clearly more units than requests, so that some hits were longer."""
        steps = zip(process.gains["cached_tokens"], process.gains["requests"], strict=True)
        more = sum(hits / unit > 1.2 * requests + 5 for hits, requests in steps)
        return more > len(process.steps) / 20 or self._hits_fell(process)

    def _hits_fell(self, process: Process) -> bool:
        elders = [each for each in self._deployment.elders(process) if each not in self._blown]
        rates = (each.total(each.last - LATEST_STEPS, each.last).hit_rate for each in elders[:20])
        before = middle(rate for rate in rates if rate is not None)
        now = process.total(process.first, process.last).hit_rate or 0.0
        return now < 0.9 * before if before else bool(self._blown - {process})
