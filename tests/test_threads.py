import pytest

from warpcli.threads import cgroup_quotas, parallel_map


def test_results_keep_their_order_and_calls_may_nest():
    def row(i):
        return parallel_map(lambda j: i * j, range(5), 3)

    assert parallel_map(row, range(7), 3) == [[i * j for j in range(5)] for i in range(7)]


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda i: 1 / (i - 5), range(20), 3)


@pytest.mark.parametrize(
    ("files", "membership", "cores"),
    [
        ({"cpu.max": "max 100000"}, "0::/", None),
        ({"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, "0::/a/b", 3),
        (
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            "3:cpu,cpuacct:/x",
            2,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "3:cpu:/", None),
    ],
)
def test_cgroup_quotas(tmp_path, files, membership, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(cgroup_quotas(str(tmp_path), [membership]), default=None) == cores
