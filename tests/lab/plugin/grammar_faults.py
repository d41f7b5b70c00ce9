"""Faults of speculation under a grammar. Each is on while LAB_FAULT_FILE names it."""

import json
import os
from pathlib import Path


def switchable_grammar_faults():
    """Faults: `grammar-mask` masks no position but a step's first; `grammar-drafts` drops every draft."""
    from vllm.v1.structured_output import StructuredOutputManager as Manager
    from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar as Grammar

    fault_file = Path(os.environ["LAB_FAULT_FILE"])
    fill, validate = Manager.grammar_bitmask, Grammar.validate_tokens

    def is_on(fault):
        return json.loads(fault_file.read_text())[0] == fault

    def fill_first_row_only(self, *args, **kwargs):
        mask = fill(self, *args, **kwargs)
        if mask is not None and is_on("grammar-mask"):
            mask[1:] = -1
        return mask

    Manager.grammar_bitmask = fill_first_row_only
    Grammar.validate_tokens = lambda self, tokens: [] if is_on("grammar-drafts") else validate(self, tokens)
