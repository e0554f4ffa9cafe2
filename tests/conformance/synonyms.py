"""Sentences for t5-small to translate, each with German synonyms to force on it."""

import re
from dataclasses import dataclass
from typing import Any

from tests.conformance import handbook
from tests.conformance.serving import Server

MODEL = "t5=google-t5/t5-small"
TASK = "translate English to German: "
MOST_USES = 3  # of a word in each 50 cases, so that no easy one decides the result

# Model-labelled. Each pair has the same inflection and gender.
PAIRS = """
    Benutzer:Anwender Computer:Rechner verwendet:benutzt verwenden:benutzen erlaubt:gestattet
    ermöglicht:gestattet oft:häufig häufig:oft jedoch:allerdings daher:deshalb wichtig:bedeutsam
    erforderlich:notwendig notwendig:nötig verschiedene:unterschiedliche bereits:schon
    verschiedenen:unterschiedlichen Informationen:Angaben erstellen:erzeugen erstellt:erzeugt
    Verzeichnis:Register Befehl:Aufruf Werkzeug:Hilfsmittel Version:Fassung Methode:Vorgehensweise
    Entwickler:Programmierer Administrator:Verwalter Netzwerk:Netz Konfiguration:Einrichtung
    normalerweise:üblicherweise einfach:leicht nur:lediglich auch:ebenfalls immer:stets
    manchmal:gelegentlich enthält:beinhaltet bietet:liefert benötigt:braucht
    Änderungen:Anpassungen Unternehmen:Firmen Prozess:Vorgang Liste:Aufstellung Anzahl:Menge
    Software:Anwendung Projekt:Vorhaben Abschnitt:Absatz verfügbar:erhältlich sehr:äußerst
    zusätzliche:weitere Dienste:Dienstleistungen Option:Möglichkeit schnell:rasch
    Probleme:Schwierigkeiten
"""
SYNONYMS = dict(pair.split(":") for pair in PAIRS.split())


@dataclass
class Case:
    text: str
    free: str  # the unconstrained translation
    swaps: dict[str, str]  # some of its words, and their synonyms

    def body(self, beams: int, forced: bool = True) -> dict[str, Any]:
        phrases = list(self.swaps.values()) if forced else []
        return {"text_input": self.text, "parameters": {"num_beams": beams, "force_words": phrases}}


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def cases(
    server: Server, count: int, beams: int, terms: int = 1, part: str = "measuring"
) -> list[Case]:
    """The first sentences whose translations have `terms` words with synonyms."""
    texts = [TASK + text for text in handbook.sentences(part) if 8 <= len(text.split()) <= 30]
    uses = dict.fromkeys(SYNONYMS, 0)
    found: list[Case] = []
    for start in range(0, len(texts), 32):
        batch = texts[start : start + 32]
        parameters = {"num_beams": beams, "split": "none"}  # as under `force_words`
        reply = server.generate("t5", {"text_input": batch, "parameters": parameters})
        for text, result in zip(batch, reply["results"], strict=True):
            words = words_of(result["text_output"])
            usable = [
                word
                for word in dict.fromkeys(words)
                if word in SYNONYMS
                and SYNONYMS[word] not in words
                and uses[word] < MOST_USES * terms * max(1, count // 50)
            ][:terms]
            if len(usable) == terms:
                uses |= {word: uses[word] + 1 for word in usable}
                found.append(Case(text, result["text_output"], {w: SYNONYMS[w] for w in usable}))
            if len(found) == count:
                return found
    raise RuntimeError(f"only {len(found)} sentences have {terms} words with synonyms")
