"""Runs work in a copy of the test's process, which starts at once and may be killed."""

import faulthandler
import itertools
import os
import signal
import sys
import traceback

_DEADLINE_S = 120


def in_a_fork(work):
    """Return the copy's exit code: 0, 1 after an exception, or minus the signal that ended it."""
    if not (child := os.fork()):
        try:
            # A copy may wait for a lock that a thread held at the fork. It then says where.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, file=2, chain=True)
            signal.alarm(_DEADLINE_S)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def killed_before_each_move(make_work, events=("os.rename",)):
    """Yield n after SIGKILL has ended ``make_work(n)()`` at its nth move, until it needs no more.

    Args:
        events: the audit events that count as moves.
    """
    for number in itertools.count():
        work, moves = make_work(number), itertools.count()

        def kill_in_time(event, _, number=number, moves=moves):
            if event in events and next(moves) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        code = in_a_fork(lambda work=work: (sys.addaudithook(kill_in_time), work()))
        if code == 0:
            assert number, "it made no move"
            return
        assert code == -signal.SIGKILL
        yield number
