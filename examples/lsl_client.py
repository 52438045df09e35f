"""Print the commands of a running ``bcibroad session`` or ``bcibroad stream``, read from LSL.

python lsl_client.py [NAME]
"""

import sys

from mne_lsl.lsl import StreamInlet, resolve_streams

name = f"{sys.argv[1] if len(sys.argv) > 1 else 'bcibroad'}-events"
while not (streams := resolve_streams(timeout=2, name=name)):
    print(f"Waiting for the stream {name}.", file=sys.stderr)
inlet = StreamInlet(streams[0])
inlet.open_stream()
print("Connected.", file=sys.stderr, flush=True)
while True:
    sample, timestamp = inlet.pull_sample(timeout=1)
    if timestamp is not None:
        print(sample[0], flush=True)
