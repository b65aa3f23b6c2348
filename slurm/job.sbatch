#!/bin/bash
{% for option in options %}
#SBATCH {{ option }}
{% endfor %}

# The {{ stage }} stage of a feint run. It continues where it stopped, so it is safe to run again.
set -e
cd {{ folder | quoted }}
{% for line in setup %}
{{ line }}
{% endfor %}
set +e

# The warning reaches only this shell, which passes it on. Training then saves and exits with {{ try_again }};
# the other stages end at once, and keep the shards that they have finished.
warned=false
trap 'warned=true; kill -USR1 "$step"' USR1

# With --wait, a task that fails cannot leave the others hanging.
srun --export=ALL --wait=300 {{ '--cpus-per-task="$SLURM_CPUS_PER_TASK" ' if has_cpus }}\
    {{ python }} -m feint job {{ recipe | quoted }} {{ stage }}{{ ' --part "$SLURM_ARRAY_TASK_ID/%d"' % parts if parts }} &
step=$!

# A trapped signal ends `wait` early, so wait until the step has gone and then ask for its status.
while kill -0 "$step" 2>/dev/null; do wait "$step"; done
wait "$step"
status=$?

if ((status != 0)) && { $warned || ((status == {{ try_again }} || status == 128 + $(kill -l USR1))); }; then
    if ((${SLURM_RESTART_COUNT:-0} < {{ max_requeues }})); then
        scontrol requeue "{{ '${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}' if parts else '$SLURM_JOB_ID' }}"
    else
        echo "feint: not requeued, after {{ max_requeues }} times. Submit again, or raise cluster.time." >&2
    fi
fi
exit "$status"
