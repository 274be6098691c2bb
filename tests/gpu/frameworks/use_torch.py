"""PyTorch. Small integers, or deterministic kernels, keep every result exact."""

import os
import random
import statistics
import tempfile
import time

import facts
import torch

if not torch.cuda.is_available():
    facts.give_up("this PyTorch cannot use the GPU")

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # makes cuBLAS deterministic
MIB = 1 << 20


def matrix(side):
    return (torch.arange(side * side, device="cuda") % 3).float().reshape(side, side)


def mebibytes(count):
    return torch.empty(count * MIB, dtype=torch.uint8, device="cuda")


def compute():
    for step in range(12):
        weights = matrix(256 + 64 * (step % 3)).requires_grad_()
        (weights @ weights).sum().backward()
        yield f"step {step}", int(weights.grad.double().sum())
        del weights
        torch.cuda.empty_cache()


def pinned():
    for step in range(3):
        host = torch.full((1 << 20,), step).pin_memory()
        yield f"step {step}", int(host.to("cuda", non_blocking=True).sum())


def graph():
    source = matrix(256)
    (source * 2 + 1).sum()  # loads the kernels before the capture
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        total = (source * 2 + 1).sum()
    for replay in range(10):
        source.fill_(replay)
        captured.replay()
        yield f"replay {replay}", int(total)


def training_step():
    """Returns a function that trains a small GPT-2 on one random batch, and gives the loss."""
    import transformers

    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=4, n_embd=256, n_head=4, vocab_size=4096, attn_implementation="eager"
    )
    model = transformers.GPT2LMHeadModel(config).cuda()
    optimizer = torch.optim.AdamW(model.parameters())

    def step(batch):
        tokens = torch.randint(config.vocab_size, (batch, 128)).cuda()
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def train():
    torch.use_deterministic_algorithms(True)
    step = training_step()
    for number in range(6):
        yield f"loss {number}", step(4 + 2 * (number % 3)).hex()
    torch.use_deterministic_algorithms(False)


def spilled_training():
    torch.use_deterministic_algorithms(True)
    step, times = training_step(), []
    for _ in range(8):
        start = time.perf_counter()
        loss = step(64)
        times.append(time.perf_counter() - start)
    yield "loss", loss.hex()
    yield "us for a step", round(1e6 * statistics.median(times[3:]))
    yield "MiB reserved", torch.cuda.max_memory_reserved() // MIB


def peak():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    mebibytes(300)
    yield "MiB above the start", (torch.cuda.max_memory_allocated() - before) // MIB


def nccl():
    with tempfile.TemporaryDirectory() as folder:
        store = torch.distributed.FileStore(f"{folder}/store", 1)
        torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
        model(matrix(256)).sum().backward()
        yield "gradient", int(model.module.weight.grad.double().sum())
        values = matrix(512)
        torch.distributed.all_reduce(values)
        yield "all-reduce", int(values.double().sum())
        torch.distributed.destroy_process_group()


def double_in_place(queue):
    queue.get().mul_(2)
    torch.cuda.synchronize()


def ipc():
    values = matrix(256)
    spawn = torch.multiprocessing.get_context("spawn")
    queue = spawn.SimpleQueue()
    child = spawn.Process(target=double_in_place, args=(queue,))
    child.start()
    queue.put(values)
    child.join()
    yield "doubled by another process", int(values.double().sum())


def refusal():
    try:
        mebibytes(facts.oversized_bytes() // MIB)
        yield "plain", "granted"
    except RuntimeError as error:
        yield "plain", type(error).__name__
    yield "a small one afterwards", int(matrix(16).sum())


def fill_and_empty_the_cache():
    """Returns a function that gives the MiB that have not gone back since."""
    matrix(16).sum().item()
    before = mebibytes_on_the_device()
    share = torch.cuda.mem_get_info()[1] // MIB // 40
    for _ in range(3):
        tensors = [mebibytes(share) for _ in range(20)]
        del tensors
        torch.cuda.empty_cache()
    assert mebibytes_on_the_device() > before, "nvidia-smi does not see the cache"
    return lambda: mebibytes_on_the_device() - before


def mebibytes_on_the_device():
    return facts.mebibytes_on_device(torch.cuda.get_device_properties(0).uuid)


def idle():
    held = fill_and_empty_the_cache()
    yield "MiB held at once", held()
    time.sleep(5)
    yield "MiB held after 5 s", held()


def busy():
    """Small kernels go on beside a long one. A free by another thread could stall them."""
    small = matrix(16)
    small.add_(1).sum().item()
    torch.cuda._sleep(1)
    held = fill_and_empty_the_cache()
    with torch.cuda.stream(long := torch.cuda.Stream()):
        torch.cuda._sleep(10**10)  # clock cycles
    longest = 0.0
    while not long.query():
        began = time.perf_counter()
        small.add_(1).sum().item()
        longest = max(longest, time.perf_counter() - began)
    yield "longest small step in ms", round(1000 * longest)
    time.sleep(1)
    yield "MiB held 1 s after the long kernel", held()


def retry():
    mebibytes(1)
    began = time.perf_counter()
    for size in (700, 800, 700, 800):
        halves = [mebibytes(300), mebibytes(300)]
        del halves
        mebibytes(size)
        torch.cuda.empty_cache()
    yield "ms for four refusals", round(1000 * (time.perf_counter() - began))


def near_the_cap():
    chance, tensors, errors, with_room = random.Random(1), [], 0, 0
    total = torch.cuda.mem_get_info()[1]
    while errors < 400:
        size = 2 * chance.randint(6, 60)
        try:
            tensors.append(mebibytes(size))
        except torch.OutOfMemoryError:
            errors += 1
            with_room += torch.cuda.memory_reserved() + size * MIB <= total
            for _ in range(3):
                tensors.pop(chance.randrange(len(tensors)))
    yield "of 400 errors, with room", with_room


def time_training():
    step = training_step()
    samples = []
    for _ in range(25):
        began = time.perf_counter()
        step(8)
        samples.append((time.perf_counter() - began) * 1e6)
    yield "a step of GPT-2", f"{statistics.median(samples[5:]):.0f}"


if __name__ == "__main__":
    under_pressure = [idle, busy, retry, near_the_cap]
    timed = [time_training, spilled_training]
    facts.main(compute, pinned, graph, train, peak, nccl, ipc, refusal, *under_pressure, *timed)
