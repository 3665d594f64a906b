"""MineCLIP: STEVE-1's encoder of prompts, and the judge of creative tasks."""

from policies.mineclip.model import CLIP_FRAMES, FRAME_SIZE, TOKENIZER_HUB_ID, MineCLIP, Prompt

__all__ = ["CLIP_FRAMES", "FRAME_SIZE", "TOKENIZER_HUB_ID", "MineCLIP", "Prompt"]
