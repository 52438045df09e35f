"""The Play step: self-paced control of the game, with decisions on LSL and a WebSocket."""

from bcibroad.online.publisher import DecisionPublisher
from bcibroad.online.sources import Chunk
from bcibroad.online.streaming import SourceDecoder
from bcibroad.session.activities import Activity
from bcibroad.session.context import SessionContext
from bcibroad.session.game import StarGame
from bcibroad.session.server import Message
from bcibroad.utils.text import format_list


class Play(Activity):
    """Decodes without cues, also while the page is closed, since another game may be listening."""

    run_name = "play"

    def __init__(self, context: SessionContext) -> None:
        super().__init__(context)
        self._live = context.make_live_decoder(mode="self-paced")
        if self._live.is_calibrated:
            self._live.false_rate = context.false_rate
        self._decoder = SourceDecoder(self._live, context.source)
        self._game = StarGame(context.directions, context.rng)
        self._publisher = DecisionPublisher(context.stream_name, self._live.model.classes)
        context.update_state(
            game=self._game.to_dict(),
            false_rate=context.false_rate if self._live.is_calibrated else None,
            outputs=f'Your own game can read the decisions from the LSL stream "'
            f'{context.stream_name}", or from the WebSocket address in the terminal.',
        )

    def process_chunk(self, chunk: Chunk) -> None:
        context, classes = self.context, self._live.model.classes
        for decision in self._decoder.decode(chunk):
            self._publisher.publish(decision)
            fields = decision.to_dict(classes) | {"simulated": context.simulated}
            context.server.send_message("/decisions", fields)
            if decision.event and decision.event in context.classes:
                self._game.apply_command(decision.event)
                context.recorder.add_marker(
                    "Response", f"command {decision.event}", decision.time, 0
                )
                context.update_state(game=self._game.to_dict())
            status = "" if decision.status == "ok" else f"Signal status: {decision.status}."
            if decision.bad_channels:
                status += f" Check {format_list(decision.bad_channels, 6)}."
            evidence = decision.evidence
            context.send_to_page(
                "feedback",
                evidence=None
                if evidence is None
                else [float(evidence[classes.index(name)]) for name in context.classes],
                status=status,
                time=decision.time,
            )

    def handle_message(self, message: Message) -> None:
        match message:
            case {"type": "set_imagery", "direction": str() | None as direction}:
                self.context.set_imagery(direction)
            case {"type": "set_false_rate", "value": int() | float() as false_rate}:
                self._live.false_rate = self.context.false_rate = false_rate
                self.context.update_state(false_rate=false_rate)

    def pause(self) -> bool:
        self.context.set_imagery(None)
        return False

    def close(self) -> None:
        self.pause()
        self._publisher.close()
