"""promtool parses and lints the metrics, whose token counts must equal the replies'."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from tests.conformance.cache import FOLDER
from tests.conformance.serving import Server, serve

AWKWARD = 'a "b", {c}\\n é'


def promtool() -> Path:
    """Debian's package is unpacked and not installed, which would start a Prometheus server."""
    path = Path(shutil.which("promtool") or FOLDER / "promtool")
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["apt-get", "download", "-qq", "prometheus"], cwd=folder, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(folder).glob("*.deb"), folder], check=True)
            FOLDER.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(folder) / "usr/bin/promtool", path)
    return path


def scrape(server: Server) -> dict[str, float]:
    """The awkward model's samples that have no other label."""
    with server.request("/metrics") as response:
        text = response.read().decode()
    subprocess.run([promtool(), "check", "metrics"], input=text, text=True, check=True)
    families = list(text_string_to_metric_families(text))
    print(f"promtool accepts {len(families)} metrics")
    samples = [sample for family in families for sample in family.samples]
    return {s.name: s.value for s in samples if s.labels == {"model": AWKWARD}}


def main() -> None:
    """It is quick, so --sample runs all of it too."""
    with serve(f"{AWKWARD}=tests/fixtures/checkpoints/t5", "config/pronounce") as server:
        assert not any(scrape(server).values())
        body = {"text_input": "The house is old.", "num_beams": 3, "num_return_sequences": 2}
        *_, last_event = server.stream(quote(AWKWARD), body)
        replies = [last_event, server.generate(quote(AWKWARD), body)]
        server.generate("pronounce", {"text_input": "beam"})
        with server.request("/absent") as response:
            assert response.status == 404

        values = scrape(server)
        for kind in ("input_tokens", "output_tokens"):
            assert values[f"beamd_{kind}_total"] == sum(r["usage"][kind] for r in replies), values
        assert values["beamd_request_duration_seconds_count"] == 2, values
        assert values["beamd_time_to_first_token_seconds_count"] == 1, values


if __name__ == "__main__":
    main()
