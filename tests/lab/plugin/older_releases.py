"""What older releases need in order to speculate on a CPU."""


def verify_in_torch():
    """For the Triton verifier of 0.11 and 0.19: draws the target's tokens, and keeps drafts that match."""
    import inspect

    import torch
    from vllm.v1.sample import rejection_sampler

    takes_logits = "target_logits" in inspect.signature(rejection_sampler.rejection_sample).parameters

    def verify(drafts, counts, longest, ends, draft_probs, target, bonus, sampling):
        output = torch.full((len(counts), longest + 1), -1, dtype=torch.int32)
        for row, (drafted, scores) in enumerate(zip(drafts.split(counts), target.split(counts), strict=True)):
            if sampling.all_greedy or sampling.temperature[row] <= 0 or not len(drafted):
                drawn = scores.argmax(-1)
            else:
                drawn = torch.multinomial(scores.softmax(-1) if takes_logits else scores, 1)[:, 0]
            kept = int((drawn == drafted).cumprod(0).sum()) + 1
            output[row, :kept] = torch.cat([drawn, bonus[row]])[:kept]
        return output

    rejection_sampler.rejection_sample = verify


def allow_speculation():
    """The CPU runner of 0.11 and 0.19 asserts that there is no drafter. This does what follows."""
    from vllm.v1.worker.cpu_model_runner import CPUModelRunner

    initialize = CPUModelRunner.__init__

    def initialize_anyway(self, *args, **kwargs):
        try:
            initialize(self, *args, **kwargs)
        except AssertionError as error:
            if "spec decode" not in str(error):
                raise
            self.use_cuda_graph = self.cascade_attn_enabled = False
            self._postprocess_tensors()
            getattr(self, "_postprocess_triton", lambda: None)()

    CPUModelRunner.__init__ = initialize_anyway


def attend_as_prefill():
    """0.11's CPU decode kernel takes one token a request, so all go through the prefill kernel."""
    from vllm.v1.attention.backends.cpu_attn import TorchSDPAMetadataBuilderV1

    def keep_order(self, batch, scheduled):
        self.num_prompt_req = batch.num_reqs
        return False

    TorchSDPAMetadataBuilderV1.reorder_batch = keep_order
