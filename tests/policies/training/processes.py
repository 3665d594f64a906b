"""Starts a group as torchrun's agent does, without a new interpreter for each process."""

import multiprocessing
import os
import signal
import socket
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from policies.training.distributed import process_group, sync_batch_norms
from policies.training.runs import Run
from tests.policies.training import trainings

LOOPBACK = "127.0.0.1"
_CHANGES_TO_FILES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")


def in_processes(work, *arguments, size=2):
    """Return what each process returned or raised, or ``None`` if it died."""
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = distributed.TCPStore(
        LOOPBACK, port, None, True, timedelta(minutes=4), False, master_listen_fd=listener.detach()
    )
    environment = {
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(store.port),
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
    }
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo", "policies", "envwrappers.doom"])
    members = []
    try:
        for rank in map(str, range(size)):
            answers, to_test = context.Pipe(duplex=False)
            own = environment | {"RANK": rank, "LOCAL_RANK": rank}
            member = context.Process(target=_member, args=(own, to_test, work, arguments))
            member.start()
            members.append((member, answers))
            to_test.close()
        return [_answer(answers) for _, answers in members]
    finally:
        for member, _ in members:
            member.kill()
            member.join()


def _answer(answers):
    assert answers.poll(240), "the group hangs"
    try:
        return answers.recv()
    except EOFError:
        return None


def _member(environment, to_test, work, arguments):
    os.environ.update(environment)
    try:
        to_test.send(work(*arguments))
    except Exception as error:
        to_test.send(error)


def train_each(data, folder):
    """Run or resume each training, and return the files that this process changed."""
    changed = set()

    def note(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES_TO_FILES) and Path(str(details[0])).is_relative_to(folder):
            changed.add(Path(details[0]).name)

    sys.addaudithook(note)
    for training in trainings.DISTRIBUTED:
        training(data, folder / training.__name__)
    trainings.bc(data, folder / "begun alone")
    return changed


def normalise(images, upstream):
    with process_group("cpu") as (group, _):
        layer, share = torch.nn.BatchNorm2d(images.shape[1]), group.shard(len(images))
        sync_batch_norms(layer, group)
        own = torch.tensor(images[share], requires_grad=True)
        (output := layer(own)).backward(torch.tensor(upstream[share]))
        group.sum_gradients(list(layer.parameters()))
    results = (output, own.grad, layer.weight.grad, layer.running_mean, layer.running_var)
    return [x.detach().numpy() for x in results]


def lose_the_second_process(data, out):
    finish_round = Run.finish_round

    def die_in_the_second_round(run, record):
        if run.log and not run.group.is_main:
            os.kill(os.getpid(), signal.SIGKILL)
        return finish_round(run, record)

    Run.finish_round = die_in_the_second_round
    trainings.bc(data, out)
