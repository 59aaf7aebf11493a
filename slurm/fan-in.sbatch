#!/bin/bash
# Write a grid's leaderboards after array.sbatch. Exits with 1 if a cell has no evaluation.
#
# Submit it with afterany. After a failure, afterok would wait for ever.
#SBATCH --job-name=grid-fan-in
set -euo pipefail

exec gridrank run "$@" --fan-in
