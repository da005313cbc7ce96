"""Repeat the studies of the DTMF and LHTD papers, print their figures and draw their plots.

python -m benchmarks.papers DATA --plots docs/plots
"""

from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import papers_dtmf, papers_lhtd
from benchmarks.quality_data import parser
from hashrec_spark.evaluation import plots

STUDIES = {
    "dtmf-epinions": papers_dtmf.epinions,
    "dtmf-rounding": papers_dtmf.rounding,
    "dtmf-douban": papers_dtmf.douban,
    "dtmf-lambda": papers_dtmf.trust_weight,
    "dtmf-time": papers_dtmf.time_an_iteration,
    "lhtd-lastfm": papers_lhtd.lastfm,
    "lhtd-movielens": papers_lhtd.movielens,
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments.add_argument("--plots", type=Path, help="a folder for the plots")
    args = arguments.parse_args()
    for name in args.studies:
        print(f"\n== {name}", flush=True)
        panels = STUDIES[name](args)
        if args.plots and panels:
            args.plots.mkdir(parents=True, exist_ok=True)
            (args.plots / f"{name}.svg").write_text(plots.svg(*panels, width=3 + 3 * len(panels)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
