"""Asks a reglaze fleet to run a flow, and prints the request's id. Needs `pip install confluent-kafka`."""

import argparse
import json
import sys
import uuid

from confluent_kafka import KafkaError, Producer


def send(brokers: str, topic_prefix: str, request: dict[str, str | None], traceparent: str | None) -> None:
    """Returns once the broker has the request. Sending it again with the same id is harmless."""
    reports: list[KafkaError | None] = []
    producer = Producer({"bootstrap.servers": brokers, "message.timeout.ms": 30_000})
    producer.produce(
        f"{topic_prefix}.requests",
        json.dumps(request).encode(),
        headers={"traceparent": traceparent} if traceparent else {},
        on_delivery=lambda error, _message: reports.append(error),
    )
    producer.flush()
    if reports != [None]:
        sys.exit(f"the request was not sent to {brokers}: {reports}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brokers")
    parser.add_argument("topic_prefix")
    parser.add_argument("flow")
    parser.add_argument("--start-cursor", help="the window's start, included")
    parser.add_argument("--end-cursor", help="the window's end, excluded")
    parser.add_argument("--request-id", default=str(uuid.uuid4()), help="an id runs once, however often it is sent")
    parser.add_argument("--traceparent", help="the W3C trace context that the run joins")
    args = parser.parse_args()

    request = {
        "request_id": args.request_id,
        "flow": args.flow,
        "start_cursor": args.start_cursor,
        "end_cursor": args.end_cursor,
    }
    send(args.brokers, args.topic_prefix, request, args.traceparent)
    print(args.request_id)


if __name__ == "__main__":
    main()
