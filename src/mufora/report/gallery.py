"""Pictures among which a reader picks. The page does that by style alone, and runs no script."""

from dataclasses import dataclass
from functools import cached_property

Choice = tuple[float, str]
"""Its place among the others, and its words."""


@dataclass(frozen=True)
class Card:
    title: str
    where: str
    jpeg: bytes
    captions: list[str]
    """One for each square of the picture."""
    command: str
    tags: dict[str, Choice]


@dataclass(frozen=True)
class Gallery:
    cards: list[Card]

    @cached_property
    def pickers(self) -> dict[str, list[Choice]]:
        """Those tags that tell some cards apart."""
        names = self.cards[0].tags if self.cards else ()
        choices = {name: sorted({card.tags[name] for card in self.cards}) for name in names}
        return {name: own for name, own in choices.items() if len(own) > 1}

    def classes(self, card: Card) -> str:
        """By number, so that no name of a user's gets into the page's style."""
        places = (own.index(card.tags[name]) for name, own in self.pickers.items())
        return " ".join(f"p{picker}-{place}" for picker, place in enumerate(places))
