"""Train on one simulated run, then decode another chunk by chunk, as from a headset's driver."""

from bcibroad import LiveDecoder, simulate_recording, train_model

calibration = simulate_recording(60, n_channels=8, effect=3)
model = train_model(calibration, ["left", "right"])
score, forecast = model.validation, model.detector.forecast()
print(f"Simulated EEG: accuracy {score['accuracy']:.0%}, chance {score['chance']:.0%}")
print(f"Expected self-paced control: {forecast.hit_rate:.0%} hits, after {forecast.delay:.1f} s")

later = simulate_recording(8, n_channels=8, effect=3, session=1)
timeline = [(cue.onset, f"cue: {cue.name}") for cue in later.markers]
live = LiveDecoder(model)
for start in range(0, later.n_samples, 10):
    for decision in live.push(later.read(start, start + 10)):
        if decision.event:
            timeline.append((decision.time, f"    command: {decision.event}"))

for time, description in sorted(timeline):
    print(f"{time:5.1f} s  {description}")
