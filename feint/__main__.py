from feint.cli import run

raise SystemExit(run())
