"""A dense implementation of Pearson kNN under every protocol variant, independent of the audit's code."""

import numpy as np
import pandas as pd

FOLD_COUNT = 5


def compute_mae(rows, k, variant, seed=42):
    fold_maes = []
    for pairs in iterate_fold_predictions(rows, k, variant, seed):
        predictions = round_half_up(pairs.prediction) if variant["rounding"] == "half-up" else pairs.prediction
        errors = abs(predictions - pairs.rating)
        fold_maes.append(errors.groupby(pairs.user).mean().mean() if variant["average"] == "users" else errors.mean())
    return np.mean(fold_maes)


def compute_precision(rows, k, variant, seed=42):
    """Return the precision at 3, with the relevance threshold 4."""
    rounding = variant["top_n_rounding"]
    undefined_value = {"skip": np.nan, "zero": 0, "one": 1}[variant["undefined"]]
    fold_precisions = []
    for pairs in iterate_fold_predictions(rows, k, variant, seed):
        scores = round_half_up(pairs.prediction) if rounding == "before-ranking" else pairs.prediction.round(10)
        top = pairs.loc[scores.sort_values(ascending=False, kind="stable").index].groupby("user").head(3)
        is_recommended = (top.prediction.round(9) if rounding == "none" else round_half_up(top.prediction)) >= 4
        hit_counts = (is_recommended & (top.rating >= 4)).groupby(top.user).sum()
        list_lengths = is_recommended.groupby(top.user).sum()
        if variant["top_n_average"] == "pooled":
            fold_precisions.append(hit_counts.sum() / list_lengths.sum())
        else:
            fold_precisions.append((hit_counts / list_lengths).fillna(undefined_value).mean())
    return np.mean(fold_precisions)


def iterate_fold_predictions(rows, k, variant, seed):
    """Yield a DataFrame of each fold's test pairs with their predictions, in the order that breaks ties."""
    users, items, ratings = (np.array(rows) - [1, 1, 0]).T
    matrix = np.full((users.max() + 1, items.max() + 1), np.nan)
    matrix[users, items] = ratings
    for test_rows in np.array_split(np.random.RandomState(seed).permutation(len(rows)), FOLD_COUNT):
        train = matrix.copy()
        train[users[test_rows], items[test_rows]] = np.nan
        neighbor_ratings = matrix if variant["training"] == "others-whole" else train
        neighbor_means = np.nanmean(neighbor_ratings, axis=1)
        is_centered = variant["predictor"] == "centred"
        records = []
        for user in np.unique(users[test_rows]):
            user_mean = np.nanmean(train[user])
            if variant["training"] == "leak":
                similarities = compute_pearson(matrix[user], matrix)
            else:
                similarities = compute_pearson(train[user], neighbor_ratings)
            ranking = np.array([other for other in np.argsort(-similarities, kind="stable") if other != user])
            for row_index in test_rows[users[test_rows] == user]:
                item = items[row_index]
                is_rater = ~np.isnan(neighbor_ratings[ranking, item])
                neighbors = ranking[:k][is_rater[:k]] if variant["select"] == "global" else ranking[is_rater][:k]
                weights = similarities[neighbors]
                neighbors = neighbors[weights > 0 if variant["negatives"] == "drop" else weights != 0]
                weights = similarities[neighbors]
                if len(neighbors):
                    deviations = neighbor_ratings[neighbors, item] - is_centered * neighbor_means[neighbors]
                    prediction = np.clip(is_centered * user_mean + weights @ deviations / abs(weights).sum(), 1, 5)
                else:
                    prediction = 0 if variant["fallback"] == "zero" else user_mean
                records.append((user, ratings[row_index], prediction, len(neighbors) > 0, row_index))
        pairs = pd.DataFrame(records, columns=["user", "rating", "prediction", "is_covered", "row_index"])
        pairs["test_count"] = pairs.groupby("user").user.transform("size")
        if variant["fallback"] == "skip":
            pairs = pairs[pairs.is_covered]
        tie_order = np.random.default_rng([seed, 5]).permutation(np.argsort(pairs.row_index.to_numpy()))
        yield pairs.iloc[tie_order].query(f"test_count >= {variant.get('min_test_ratings', 1)}")


def compute_pearson(target_ratings, matrix):
    x = target_ratings - np.nanmean(target_ratings)
    y = matrix - np.nanmean(matrix, axis=1, keepdims=True)
    is_co_rated = ~np.isnan(x * y)
    norms = np.sqrt(np.nansum(x**2 * is_co_rated, axis=1) * np.nansum(y**2 * is_co_rated, axis=1))
    return (np.nansum(x * y, axis=1) / np.where(norms > 1e-9, norms, np.inf)).round(11)


def round_half_up(values):
    return np.floor(values + 0.5 + 1e-9)
