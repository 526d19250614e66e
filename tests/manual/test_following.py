"""The runner of examples does what a page says, and fails where a page is wrong."""

import psutil
import pytest

from following import ExampleFailed, follow

RIGHT_PAGE = """
```text title="pond/count.txt"
toads 3
frogs 4
```
```diff title="pond/count.txt"
 toads 3
-frogs 4
+frogs 5
```
```console
$ cd pond
$ export KIND=frogs
$ grep "$KIND" \\
    count.txt
frogs     5
$ echo "two
lines"
two …
```
```python
print(open("count.txt").read())
```
```text
toads 3
```
<!-- exits with 3 -->
```console
$ exit 3
```
<!-- keeps running -->
```console
$ echo $$ > pid; echo ready; sleep 0.3; echo done > late.txt; sleep 600
ready
```
<!-- eventually -->
```console
$ cat late.txt
done
```
<!-- not run: it would fail -->
```console
$ false
```
"""


def follow_text(markdown, folder, seconds=10):
    (folder / "page.md").write_text(markdown, encoding="utf-8")
    follow(folder / "page.md", folder, seconds)


def test_a_right_page_passes_and_leaves_no_process(tmp_path):
    follow_text(RIGHT_PAGE, tmp_path)
    assert (tmp_path / "work/pond/count.txt").read_text() == "toads 3\nfrogs 5\n"
    assert not psutil.pid_exists(int((tmp_path / "work/pond/pid").read_text()))


@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ("```console\n$ echo 17\n7\n```", r"page.md:2: \$ echo 17\ndid not print: 7\n.*\n17"),
        ("```console\n$ echo a; echo b\nb\na\n```", "did not print: a"),
        ("```console\n$ false | cat\n```", "exited with 1, and not with 0"),
        ("<!-- exits with 1 -->\n```console\n$ true\n```", "exited with 0, and not with 1"),
        ("<!-- keeps running -->\n```console\n$ true\nready\n```", "did not print: ready"),
        ("<!-- eventually -->\n```console\n$ true\nready\n```", "did not print: ready"),
        ("```python\nprint(1)\n```\n```text\n2\n```", "did not print: 2"),
        ('```text title="a"\nx\n```\n```diff title="a"\n-y\n+z\n```', "occur 0 times in a"),
        ("```console\n$ sleep 1 &\n```", "Nothing would stop"),
        ("```sh\nls\n```", "page.md:1: This block is neither run nor marked"),
        ("<!-- not run -->\n```sh\nls\n```", "The comment 'not run' is not one of"),
    ],
)
def test_a_wrong_page_fails_and_says_where(markdown, message, tmp_path):
    with pytest.raises(ExampleFailed, match=message):
        follow_text(markdown, tmp_path, seconds=1)


def test_a_port_that_the_page_names_is_replaced_by_one_free_port(tmp_path):
    follow_text("```console\n$ echo --port 8000 localhost:8000 > ports\n```", tmp_path)
    _, port, address = (tmp_path / "work/ports").read_text().split()
    assert port != "8000"
    assert address == f"localhost:{port}"
