"""Writes pairs of tensors to the current folder, and prints their metrics as NumPy finds them."""

import json

import numpy as np


def weights(values):
    width = np.ptp(values)
    scaled = np.maximum((values - values.min()) / width if width else values, 2.0**-23)
    return scaled / scaled.sum()


def metrics(reference, target):
    r, t = reference.astype("f8").ravel(), target.astype("f8").ravel()
    d, norm = np.abs(t - r), np.linalg.norm
    rel = np.divide(d, np.abs(r), out=np.zeros_like(d), where=np.abs(r) > np.finfo("f8").eps)
    p, q = weights(t), weights(r)
    are_floats = reference.dtype.kind == target.dtype.kind == "f"
    found = {
        "elements": r.size,
        "mse": np.mean(d**2),
        "rmse": np.sqrt(np.mean(d**2)),
        "mae": d.mean(),
        "mape": 100 * np.mean(d[r != 0] / np.abs(r[r != 0])),
        "r2": 1 - np.mean(d**2) / r.var() if r.var() else 0.0,
        "cosine": r @ t / norm(r) / norm(t),
        "rel_l2": norm(d) / norm(r),
        "max_abs": d.max(),
        "max_rel": rel.max(),
        "mean_rel": rel.mean(),
        "accumulated_rel": rel.sum(),
        "reference_mean": r.mean(),
        "reference_std": r.std(),
        "target_mean": t.mean(),
        "target_std": t.std(),
        "reference_max_abs": np.abs(r).max(),
        "kl_divergence": np.sum(p * np.log(p / q)),
        "outside_tolerance": np.sum(~np.isclose(t, r, rtol=1e-5, atol=1e-5)),
        "integer_differences": 0 if are_floats else np.sum(r != t),
        "worst_index": d.argmax(),
        "top1_agreement": None,
        "top5_agreement": None,
    }
    if are_floats and reference.ndim and reference.shape[-1] > 1:
        picked = np.take_along_axis(reference, target.argmax(-1)[..., None], -1)
        better = np.sum(reference > picked, -1)
        found |= {"top1_agreement": np.mean(better < 1), "top5_agreement": np.mean(better < 5)}
    return found


def local_error(reference, target):
    r, t, norm = reference.astype("f8"), target.astype("f8"), np.linalg.norm
    scale = np.sum(r * t) / np.sum(r * r)
    found = {
        "rel_l2": norm(t - r) / norm(r),
        "peak": np.abs(t - r).max() / np.abs(r).max(),
        "worst_index": np.abs(t - r).argmax(),
        "reference_rms": np.sqrt(np.mean(r * r)),
        "scale": scale,
        "rel_l2_after_scale": norm(t / scale - r) / norm(r),
        "channel_l2": 0.0 if r.ndim else norm(t - r) / norm(r),
    }
    for axis in [r.ndim - 1] * (r.ndim > 0) + [1] * (r.ndim > 2):
        sizes, errors = (norm(np.moveaxis(x, axis, 0).reshape(r.shape[axis], -1), axis=1) for x in (r, t - r))
        ratios = errors / np.maximum(sizes, np.sqrt(np.mean(sizes**2)) / 4)
        if ratios.max() > found["channel_l2"]:
            found |= {"channel_l2": ratios.max(), "worst_channel": [axis, ratios.argmax()]}
    return found


def pairs():
    random = np.random.default_rng(1)
    shapes = [(), (7,), (1025,), (300, 1), (41, 10), (3, 1500), (2, 5, 3, 3), (2, 6, 9, 11), (5, 37, 384)]
    for shape in shapes:
        for types in [("f4", "f4"), ("f4", "f2"), ("f8", "f4"), ("f2", "f8")]:
            values = random.normal(size=shape)
            yield np.array(values, types[0]), np.array(values + random.normal(0, 0.5, shape), types[1])
    for types in [("u1", "i1"), ("u2", "i2"), ("u4", "i4"), ("u8", "i8"), ("?", "f4"), ("f4", "i4")]:
        values = random.integers(0, 100, (9, 250))
        yield values.astype(types[0]), (values + random.integers(-1, 2, values.shape)).astype(types[1])
    noise = random.normal(size=(2, 70_001))
    yield 1e6 + 1e-3 * noise[0], 1e6 + 1e-3 * noise[0] + 1e-4 * noise[1]
    yield np.maximum(noise[0], 0), np.maximum(noise[0] + 0.1 * noise[1], 0)
    yield noise[0] * np.logspace(-25, 0, noise.shape[1]), noise[0] * np.logspace(-24, 0, noise.shape[1])
    yield noise[0], 1e-9 * (noise[0] + 0.01 * noise[1])


results = []
for number, (reference, target) in enumerate(pairs()):
    np.save(f"reference{number}.npy", reference)
    np.save(f"target{number}.npy", target)
    results.append([metrics(reference, target), local_error(reference, target)])
print(json.dumps(results, default=lambda number: number.item()))
