"""Copies a checkpoint in half precision: ``python scripts/ship_weights.py RUN FOLDER``.

That halves its size in the repository. It is loaded in float32, as any other.
"""

import tyro

from policies import checkpoints


def ship(run: str, folder: str, /) -> None:
    source = checkpoints.locate(run)
    config = checkpoints.read_config(source)
    tensors = checkpoints.read_tensors(source / checkpoints.WEIGHTS_FILE)
    halved = {name: tensor.half() for name, tensor in tensors.items()}
    checkpoints.write_checkpoint(folder, config["policy"], config, halved)


if __name__ == "__main__":
    tyro.cli(ship)
