import pytest

from jgalign.io.errors import InputError
from jgalign.io.judgements import read_similarities


def read(tmp_path, text):
    (tmp_path / "scores").write_text(text)
    return read_similarities(tmp_path / "scores")


@pytest.mark.parametrize(
    "text",
    [
        "cat dog 7.5\ncat car 1\n",
        "cat dog 7,5\ncat car 1\n",
        "cat\tdog\t7,5\t1\ncat\tcar\t1\t2\n",
        "cat;dog;7,5\ncat;car;1\n;;\n",
        'cat,dog,"7,5"\ncat,car,1\n',
        "# A set\n# first\tsecond\tscore\ncat\tdog\t7.5\ncat\tcar\t1\n",
        "My set,,,,\nid,word1,word2,raters,score\n1,cat,dog,9,7.5\n2,cat,car,8,1\n",
        "score,word1,word2\n7.5,cat,dog\n1,cat,car\n",
        "1\tcat\tdog\tN\t7.5\n2\tcat\tcar\tN\t1\n",
    ],
)
def test_scores_as_saved_read_like_the_clean_ones(tmp_path, text):
    assert read(tmp_path, text) == [("cat", "dog", 7.5), ("cat", "car", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat,dog,7,5\ncat,car,1\n", "line 1: 7,5 may be one number or two"),
        ("a\tb\t1,250\na\tc\t987\n", "line 1: expected"),
        ("a\tb\t1.5\t3\na\tc\t\t4\na\td\t2\t5\n", "line 2: .*column 3"),
        ("a b NA\na c 2\na d 3\n", "line 1: expected"),
    ],
)
def test_a_score_in_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
