//! Every message that becomes an event. The first row that fits a message decides.
//!
//! A row has a role, a kind, triggers of which the message holds one, a pattern if it takes more than a trigger or has
//! fields, and an example. A named group fills the column of that name. docs/tables.md explains roles and columns.

use crate::tables::Role::{self, *};

pub struct Signature {
    /// A row without a role only keeps the rows below it from matching.
    pub role: Option<Role>,
    pub kind: &'static str,
    pub triggers: &'static [&'static str],
    pub pattern: &'static [&'static str],
    #[cfg(test)]
    pub example: &'static str,
}

macro_rules! signatures {
    (@role Ignore) => { None };
    (@role $role:ident) => { Some($role) };
    ($($role:ident $kind:literal $triggers:tt $(matching $pattern:tt)? like $example:literal;)*) => {
        pub const SIGNATURES: &[Signature] = &[$(Signature {
            role: signatures!(@role $role),
            kind: $kind,
            triggers: &$triggers,
            pattern: { let pattern: &[&[&str]] = &[$(&$pattern,)? &[]]; pattern[0] },
            #[cfg(test)]
            example: $example,
        }),*];
    };
}

/// ProcessGroupNCCL's prefix, whose rank is relative to the group.
const GROUP: &str = r"(?:\[(?:PG (?:ID \d+ PG GUID )?(?<group>\S+) )?Rank (?<group_rank>\d+)\] +)?";

signatures! {
    // Lines that only look like failures, or that another family reads.
    Ignore "" ["store based barrier"]
        like "Timed out in store based barrier";
    Ignore "" ["zero checkpoint saved "]
        like "zero checkpoint saved /ckpt/zero_pp_rank_1.pt";
    Ignore "" ["ChildFailedError", "ProcessRaisedException"]
        like "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:";
    Ignore "" ["raining complete", "raining finished"]
        matching [r"(?i)epoch \d+\S* training"]
        like "Epoch 3 training complete";

    // Launchers and schedulers.
    External "time-limit" ["DUE TO TIME LIMIT"]
        matching [r"(?:AT (?<time>\S+) )?DUE"]
        like "*** JOB 81 ON gpu-01 CANCELLED AT 2031-03-02T10:00:01 DUE TO TIME LIMIT ***";
    External "time-limit" ["TERM_RUNLIMIT", "job killed: walltime"]
        like "TERM_RUNLIMIT: job killed after reaching LSF run time limit.";
    External "preempted" ["DUE TO PREEMPTION", "DUE TO JOB REQUEUE"]
        matching [r"(?:AT (?<time>\S+) )?DUE"]
        like "*** STEP 81.0 ON gpu-01 CANCELLED AT 2031-03-02T10:00:01 DUE TO PREEMPTION ***";
    External "node-failure" ["DUE TO NODE FAILURE"]
        matching [r"(?:AT (?<time>\S+) )?DUE"]
        like "*** JOB 81 ON gpu-01 CANCELLED AT 2031-03-02T10:00:01 DUE TO NODE FAILURE ***";
    Report "teardown" ["DUE TO TASK FAILURE", "srun: Terminating ", "Job step aborted"]
        like "srun: Terminating StepId=81.0";
    External "interrupted" [" CANCELLED AT "]
        matching [r"AT (?<time>\S+)"]
        like "*** JOB 81 ON gpu-01 CANCELLED AT 2031-03-02T10:00:01 ***";
    External "interrupted" [" death signal", "SignalException", "Main process received SIG",
        "after receiving SIGTERM", "KeyboardInterrupt"]
        like "Received 15 death signal, shutting down workers";
    Cause "node-failure" ["Node failure on "]
        matching [r"failure on (?<host>\S+)"]
        like "srun: error: Node failure on gpu-07";
    Cause "host-oom" [": Out Of Memory"]
        matching [r"error: (?<host>\S+): tasks? (?<members>[\d,-]+): Out"]
        like "srun: error: gpu-07: task 11: Out Of Memory";
    Cause "host-oom" ["Killed process "]
        matching [r"Killed process (?<pid>\d+)"]
        like "Out of memory: Killed process 5120 (python)";
    Cause "host-oom" ["oom{-_}kill event", "OOMKilled", "TERM_MEMLIMIT"]
        like "Detected 1 oom_kill event in StepId=81.0.";
    Report "task-exit" ["srun: error: "]
        matching [r"error: (?<host>\S+): tasks? (?<members>[\d,-]+): (?:Exited with exit code (?<code>\d+)|(?<signal>\w+))"]
        like "srun: error: gpu-07: tasks 8-10,12: Killed";
    Report "exit" ["failed (exitcode: "]
        matching [r"exitcode: (?<code>-?\d+)\)(?: local_rank: (?<local_rank>\d+) \(pid: (?<pid>\d+)\))?"]
        like "failed (exitcode: -9) local_rank: 3 (pid: 5120) of binary: python";
    Report "exit" [" terminated with {set}"]
        matching [r"[Pp]rocess (?<local_rank>\d+) terminated with (?:signal (?<signal>\w+)|exit code (?<code>\d+)|the following)"]
        like "process 2 terminated with signal SIGSEGV";
    Report "exit" ["exited on signal"]
        matching [r"process rank (?<rank>\d+) with PID \d+ on node (?<host>\S+) exited on signal (?<signal>\d+)"]
        like "mpirun noticed that process rank 5 with PID 0 on node gpu-01 exited on signal 9 (Killed).";
    Report "launcher-exit" ["exits with return code"]
        matching [r"return code = (?<code>-?\d+)"]
        like "['python', '-u', 'tune.py', '--local_rank=7'] exits with return code = -9";
    Report "launcher-exit" ["CalledProcessError"]
        matching [r"^subprocess\.CalledProcessError: .*--local_rank.*(?:exit status (?<code>\d+)|<Signals\.(?<signal>\w+))"]
        like "subprocess.CalledProcessError: Command '['python', '--local_rank=7']' returned non-zero exit status 1.";
    Report "launcher-exit" ["Killed{\n\r }", "(core dumped)", "Segmentation fault"]
        matching [r"^(?:.*: +\d+ +)?(?<signal>Killed|Segmentation|Bus|Aborted|Illegal|Floating)(?:$| fault| error| +\(core|  | instruction| point)"]
        like "run.sh: line 9:  5120 Killed                  python tune.py";
    Report "host-exit" ["ssh exited with"]
        matching [r"(?<host>[\w.-]+): ssh exited with exit code (?<code>\d+)"]
        like "pdsh@head: gpu-07: ssh exited with exit code 1";
    Report "stopped" [" closing signal "]
        matching [r"process (?<pid>\d+) closing"]
        like "Sending process 5121 closing signal SIGTERM";
    Report "teardown" ["Killing subprocess", "Unable to shutdown process"]
        like "Killing subprocess 5121";

    // The entries of torchrun's summary, which come in this order.
    Report "summary-time" ["time      : "]
        matching [r"^ +time +: (?<time>\S+)"]
        like "  time      : 2031-03-02_10:00:01";
    Report "summary-host" ["host      : "]
        matching [r"^ +host +: (?<host>\S+)"]
        like "  host      : gpu-07";
    Report "summary-rank" ["rank      : "]
        matching [r"^ +rank +: (?<rank>\d+) \(local_rank: (?<local_rank>\d+)\)"]
        like "  rank      : 11 (local_rank: 3)";
    Report "summary-exit" ["exitcode  : "]
        matching [r"^ +exitcode +: (?<code>-?\d+) \(pid: (?<pid>\d+)\)"]
        like "  exitcode  : -9 (pid: 5120)";

    // Memory, GPUs, disks and data loaders.
    Cause "cuda-oom" ["{AP} out of memory", "error: out of memory", "'out of memory'", "STATUS_ALLOC_FAILED"]
        like "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB.";
    Cause "host-oom" ["{tn} allocate memory", "Unable to allocate #", "std::bad_alloc", "running low on memory"]
        like "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 900 bytes.";
    Cause "host-oom" ["MemoryError"]
        matching [r"^\s*MemoryError"]
        like "MemoryError";
    Cause "gpu-fault" ["NVRM: Xid"]
        matching [r"(?:(?<host>\S+) kernel: .*?)?Xid \S+ (?:(?<code>48|63|64|74|79|94|95|119|120),(?: pid=(?<pid>\d+))?|.* Fatal )"]
        like "Mar  2 10:00:01 gpu-07 kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=5120, GPU has fallen off the bus.";
    Cause "gpu-fault" ["uncorrectable ECC", "illegal memory access", "device-side assert triggered",
        "an illegal instruction", "misaligned address", "Memory access fault by GPU"]
        like "RuntimeError: CUDA error: uncorrectable ECC error encountered";
    Spreading "gpu-fault" ["CUDA error: ", "HIP error: ", "CUBLAS_STATUS_", "CUDNN_STATUS_"]
        like "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution";
    Echo "signalled" ["killed by signal: {TAIH}"]
        like "RuntimeError: DataLoader worker (pid 5200) is killed by signal: Terminated.";
    Cause "dataloader-died" ["DataLoader worker (pid", "encountered in worker", "write to file </torch_"]
        like "RuntimeError: DataLoader worker (pid 5200) is killed by signal: Bus error.";
    Cause "disk-full" ["No space left on device", "Disk quota exceeded", "PytorchStreamWriter failed",
        "unexpected pos #"]
        like "OSError: [Errno 28] No space left on device";
    Cause "nan-loss" ["found {NI}{an}{Nf} in "]
        matching [r"(?:Rank (?<rank>\d+)[:,] .*?)?found (?:.*node: (?<host>[\w.-]+))?"]
        like "AssertionError: Rank 11: found NaN in local forward loss calculation. Device: 3, node: gpu-07";
    Cause "nan-loss" ["Error: ", "Exception: "]
        matching [r"(?i)^\s*[\w.]+: .*(?:\b(?:nan|non-finite)\b.*\bloss\b|\bloss\b.*\b(?:nan|not finite)\b)"]
        like "ValueError: loss is nan";
    Cause "loss-scale-floor" ["scale already at minimum", "in a row due to Overflow", "Minimum loss scale reached"]
        like "Exception: Skipped 50 iterations in a row due to Overflow - Exiting training.";
    Cause "crash-signal" ["Fatal Python error: {SBIF}", "Caught signal #"]
        matching [r"error: |signal (?:4|7|8|11)\b"]
        like "Fatal Python error: Segmentation fault";

    // Collectives.
    Echo "collective-timeout" ["caught collective operation"]
        matching [GROUP, r"Watchdog caught(?:.*?WorkNCCL\((?:SeqNum=(?<seq>\d+), )?OpType=(?<op>\w+),(?: NumelIn=(?<numel>\d+),)?(?:.*?ran for (?<waited_ms>\d+) )?)?"]
        like "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=64, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600020 milliseconds before timing out.";
    Echo "collective-status" ["Timeout at NCCL work", "detected by watchdog at"]
        matching [GROUP, r"[^\[]*?work(?: sequence id)?: (?<seq>\d+)(?:.*?enqueued(?: NCCL)? work: (?<enqueued>-?\d+),)?"]
        like "[PG 1 Rank 3] Timeout at NCCL work: 64, last enqueued NCCL work: 66, last completed NCCL work: 63.";
    Echo "collective-status" ["Received a dump signal", "Received a timeout signal", "a global timeout"]
        matching [GROUP, r"Received(?:.*?enqueued NCCL work: (?<enqueued>-?\d+),)?"]
        like "[PG ID 0 PG GUID 0(default_pg) Rank 5] Received a dump signal due to a collective timeout from  rank 2 and we will dump. Last enqueued NCCL work: 63, last completed NCCL work: 63.";
    Echo "collective-timeout" ["Timed out waiting #"]
        matching [r"waiting (?<waited_ms>\d+)ms for (?<op>send|recv)"]
        like "RuntimeError: [unbound_buffer.cc:78] Timed out waiting 20000ms for recv operation to complete";
    Echo "collective-timeout" ["watchdog got stuck", "Heartbeat monitor timed out"]
        like "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress";
    Spreading "collective-mismatch" ["mismatch between collectives"]
        matching [r"on ranks(?:\. Rank (?<group_rank>\d+) is running[^(]*\((?:\w+=\d+, ?)?OpType=(?<op>\w+)(?:, TensorShape=\[(?<numel>\d+)\])?)?"]
        like "RuntimeError: Detected mismatch between collectives on ranks. Rank 2 is running collective: CollectiveFingerPrint(SequenceNumber=7, OpType=BROADCAST, TensorShape=[8])";
    Spreading "collective-mismatch" ["op.preamble.length <="]
        like "  what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 64 vs 16";

    // Rendezvous.
    Echo "barrier-stall" ["failed to pass monitored"]
        matching [r"Ranks? (?<members>\d+(?:, \d+)*) failed"]
        like "RuntimeError: [Rank 0]: Ranks 5, 9 failed to pass monitoredBarrier in 30000 ms";
    Echo "barrier-stall" ["waiting for clients"]
        matching [r"after (?<waited_s>\d+) seconds"]
        like "torch.distributed.DistStoreError: Timed out after 61 seconds waiting for clients. 7/8 clients joined.";
    Echo "barrier-stall" ["Socket Timeout", "wait timeout after", "client socket has timed out",
        "RendezvousTimeoutError", "reached monitoredBarrier"]
        like "RuntimeError: Socket Timeout";

    // The network, and what a rank sees when a peer goes away.
    Symptom "network-fault" ["Got completion "]
        matching [r"Got completion (?:from peer (?<target>[\w.-]+)|with)"]
        like "NET/IB : Got completion from peer 10.0.0.7<40112> with error 12, opcode 0, len 0";
    Symptom "network-fault" ["Got async e"]
        matching [r"(?:port|fatal|catastrophic) error"]
        like "NCCL WARN NET/IB : Got async event : port error";
    Echo "peer-lost" ["closed by {rp}", "reset by peer", "Broken pipe"]
        matching [r"by (?:remote )?peer(?: \[?(?<target>[\w.-]+))?|Broken"]
        like "NCCL WARN socketProgress: Connection closed by remote peer gpu-07<40112>";
    Symptom "network-fault" ["connectFullMesh failed", "ncclSystemError", "No route to host"]
        like "RuntimeError: Gloo connectFullMesh failed with timed out connecting";
    Symptom "gpu-fault" ["ncclUnhandledCudaError", "WARN Cuda failure"]
        like "ncclUnhandledCudaError: Call to CUDA function failed.";
    Cause "python-exception" ["ddress already in use", "has failed to listen"]
        like "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address.";
    Symptom "python-exception" ["Duplicate GPU detected", "ncclInvalidUsage", "invalid usage"]
        matching [r"Duplicate|ncclInvalid|NCCL error"]
        like "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.";
    Echo "store-lost" ["RendezvousConnectionError", "RendezvousClosedError", "connection to the C10d store",
        "retrieving ncclUniqueId", "client socket has failed"]
        like "torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the C10d store has failed.";
    Echo "peer-lost" ["NCCL error{: }", "NCCL Error #", "ncclRemoteError", "ncclInternalError",
        "communicator was aborted", "Failed to recv, got", "failed to recv, got", "DistNetworkError",
        "/gloo/transport/tcp/pair"]
        like "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.";

    // Python. The first row takes any line that ends a traceback, so it follows every more telling message.
    Cause "python-exception" ["{abcdefghijklmnopqrstuvwxyzLOSU}Error{:\n\r }", "Exception{:\n\r}"]
        like "KeyError: 'input_ids'";
    Context "chained" ["handling of the above exc", "above exception was the direct"]
        like "During handling of the above exception, another exception occurred:";
    Context "ignored" ["Exception ignored ", "--- Logging error"]
        like "Exception ignored in atexit callback: <function flush>";

    // The course of a run.
    Context "overflow" ["Skipping step", "overflow detected"]
        matching [r"(?:Rank (?<group_rank>\d+) )?Skipping step(?:\. Attempted loss scale: (?<code>\d+))?|overflow detected"]
        like "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 8192, reducing to 4096";
    Context "checkpoint" [" is ready now!"]
        matching [r"Checkpoint (?<target>\D*(?<step>\d+)?\S*) is ready"]
        like "[Torch] Checkpoint global_step250 is ready now!";
    Context "checkpoint" ["successfully saved"]
        matching [r"checkpoint \w+ iteration +(?<step>\d+) to (?<target>\S+)"]
        like "  successfully saved checkpoint from iteration     250 to /ckpt/a";
    Context "checkpoint" [" saved ", "Saved checkpoint", "Saved model", "saved checkpoint", "saved model", "point saved", "Model weights saved",
        "Finished saving the check"]
        matching [r"(?i)(?:saved (?:checkpoint|model)|(?:checkpoint|weights|snapshot) saved|finished saving the checkpoint|\bsaved (?<target>\S+\.(?:pt|pth|ckpt)\b))(?:.*?(?:step|iteration|checkpoint)[ _=-]?(?<step>\d+))?"]
        like "saved checkpoint to /ckpt/step_250";
    Context "finished" ["after training is done", "exiting program a", "exiting the program at"]
        matching [r"(?:done|exiting)(?:.*datetime: (?<time>.{19}))?"]
        like "[after training is done] datetime: 2031-03-02 10:00:01";
    Context "finished" ["{tT}raining {cC}omplete", "{tT}raining {fF}inished", "{tT}raining done",
        "{fF}inished {tT}raining", "one training in ", "Trainer.fit` stopped"]
        like "Training completed";
    Context "clean-exit" ["exits successfully"]
        matching [r"Process (?<pid>\d+)"]
        like "Process 5120 exits successfully.";
    Context "launch" ["dist_world_size="]
        matching [r"size=(?<world_size>\d+)"]
        like "dist_world_size=16";
    Context "launch" ["Starting with JobEnv"]
        matching [r"hostname=(?<host>[\w.-]+),.*global_rank=\d+\((?<world_size>\d+)\)"]
        like "Starting with JobEnvironment(job_id=81, hostname=gpu-01, local_rank=0(8), node=0(2), global_rank=0(16))";
    Context "relaunch" ["will restart worker group"]
        like "[default] Worker group FAILED. 2/3 attempts left; will restart worker group";
    Context "arguments" ["-- arguments --"]
        like "------------------------ arguments ------------------------";
    Context "training-starts" ["before the start of training"]
        matching [r"datetime: (?<time>.{19})"]
        like "[before the start of training step] datetime: 2031-03-02 10:00:01";

    // Who is who.
    Context "host-ranks" ["global_rank_mapping="]
        matching [r"'(?<host>[\w.-]+)': \[(?<members>[\d, ]+)\]"]
        like "global_rank_mapping=defaultdict(<class 'list'>, {'gpu-01': [0, 1]})";
    Context "communicator" ["# nranks #{# }"]
        matching [r"rank (?<group_rank>\d+) nranks (?<world_size>\d+) cudaDev"]
        like "NCCL INFO comm 0x1 rank 9 nranks 16 cudaDev 1 busId 43000 - Init COMPLETE";
    Context "identity" ["world_rank=#"]
        matching [r"(?:ip=(?<host>[\d.]+), pid=(?<pid>\d+)\) )?world_rank=(?<rank>\d+), local_rank=(?<local_rank>\d+)(?:, world_size=(?<world_size>\d+))?"]
        like "- (ip=10.0.0.7, pid=811) world_rank=9, local_rank=1, node_rank=1";
    Context "identity" ["spawned with command"]
        matching [r"process (?<pid>\d+) spawned.*--local_rank=(?<local_rank>\d+)"]
        like "process 5120 spawned with command: ['python', 'tune.py', '--local_rank=3']";
    Context "world" ["using world size: "]
        matching [r"size: (?<world_size>\d+),"]
        like "using world size: 16, data-parallel size: 16";
    Context "world" ["world_size{=: }{ #}"]
        matching [r"^.{0,200}?\bworld_size[=: ]+(?<world_size>\d+)\b"]
        like "started with world_size=16";

    // Versions.
    Context "nccl-version" ["NCCL version #"]
        matching [r"^(?:NCCL INFO )?NCCL version (?<target>[\d.]+)"]
        like "NCCL version 2.21.5+cuda12.4";
    Context "deepspeed-version" ["DeepSpeed info: "]
        matching [r"version=(?<target>[\w.+]+)"]
        like "DeepSpeed info: version=0.14.0, git-hash=unknown";
    Context "torch-version" ["h version .."]
        matching [r"^torch version \.+ (?<target>\S+)$"]
        like "torch version .................... 2.4.1+cu124";
    Context "cuda-version" ["cuda version .."]
        matching [r"^torch cuda version \.+ (?<target>[\d.]+)$"]
        like "torch cuda version ............... 12.4";
}
