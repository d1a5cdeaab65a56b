import subprocess
import sys

from tests.support.cli import DATA, REPOSITORY, needs_data


@needs_data
def test_the_tables_in_the_docs_rebuild_from_the_kept_judgments():
    done = subprocess.run([sys.executable, REPOSITORY / "scripts/results.py", DATA], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    tables, page = done.stdout.strip().split("\n\n"), (REPOSITORY / "docs/results.md").read_text()
    assert len(tables) == 6
    assert [table for table in tables if table not in page] == []
    assert "never recorded" not in done.stderr
