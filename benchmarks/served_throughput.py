"""How many replies a second a run gets from a server, by the number of requests in flight.

    python -m benchmarks.served_throughput FOLDER_OF_PHOTOGRAPHS

The server is the tests' mock, in this process. It has no limit of its own, and answers after a random wait.
"""

import argparse
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from reliability_suite import Decoding, load_model
from reliability_suite.data.images import ImageFile
from reliability_suite.models import Request
from reliability_suite.results import Counts
from reliability_suite.runs.generation import get_traces
from tests.serving.server import serving

_MOST_ROUNDS = 20  # of requests in flight, so that one at a time ends too


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--seconds", type=float, default=1.0, help="the server's mean wait")
    parser.add_argument("--questions", type=int, default=6, help="about each image")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 16, 64])
    options = parser.parse_args()
    images = [ImageFile.checked(path) for path in sorted(options.photographs.glob("*.jpg"))]
    waits: list[float] = []

    def reply(_: object) -> str:
        waits.append(wait := options.seconds * random.uniform(0.5, 1.5))
        time.sleep(wait)
        return "Yes"

    print("In flight  Requests  Replies/s  Mean requests at the server  CPU ms a request")
    for concurrency in options.concurrency:
        waits.clear()
        with serving() as server, TemporaryDirectory() as store:
            server.reply = reply
            model = load_model(server.url, revision="1", concurrency=concurrency)
            decoding = model.resolve(Decoding())
            requests = [
                Request(image, f"{n}?", decoding) for image in images for n in range(options.questions)
            ]
            requests = requests[: _MOST_ROUNDS * concurrency]
            start, cpu = time.perf_counter(), time.process_time()
            get_traces(model, requests, Path(store), Counts())
            seconds, cpu, count = time.perf_counter() - start, time.process_time() - cpu, len(requests)
        print(
            f"{concurrency:9}{count:10}{count / seconds:11.1f}{sum(waits) / seconds:29.1f}"
            f"{1000 * cpu / count:18.0f}"
        )


if __name__ == "__main__":
    main()
