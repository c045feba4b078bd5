#!/bin/sh
# Submits an array of four shards, and a job that merges them and holds them to a baseline.
set -eu

# A new folder, so that no shard of an earlier run can stand in for one that was lost.
SHARDS=$(mktemp -d shards.XXXXXX)
export SHARDS

array=$(sbatch --parsable --array=1-4 --cpus-per-task=8 --mem=16G <<'JOB'
#!/bin/sh
exec gradcheck run specs/ --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --json "$SHARDS/$SLURM_ARRAY_TASK_ID.json"
JOB
)

sbatch --dependency="afterany:${array%%;*}" <<'JOB'
#!/bin/sh
exec gradcheck report "$SHARDS"/*.json --baseline baseline.json --json report.json --html report.html
JOB
