"""A naive reference implementation of each formula, which shares no code with the package."""

import math
from collections import defaultdict
from statistics import fmean, pstdev


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def cosine(pairs):
    xx = sum(x * x for x, _ in pairs)
    yy = sum(y * y for _, y in pairs)
    return sum(x * y for x, y in pairs) / math.sqrt(xx * yy) if min(xx, yy) > 1e-18 else 0


def compute_triangle(x, y):
    norm_sum = math.hypot(*x) + math.hypot(*y)
    return 1 - math.dist(x, y) / norm_sum if norm_sum else 0


class ReferenceModel:
    """User-based kNN on dictionaries, in the notation of docs/methods.md.

    Attributes:
        r: The ratings, as `r[u][i]`.
        raters: The ratings, as `raters[i][u]`.
    """

    def __init__(self, rows):
        self.r = {}
        raters = {}
        for user, item, rating in sorted(rows):
            self.r.setdefault(user, {})[item] = rating
            raters.setdefault(item, {})[user] = rating
        self.raters = dict(sorted(raters.items()))
        values = [rating for *_, rating in rows]
        self.levels = sorted(set(values))
        self.low = min(values)
        self.high = max(values)
        self.mid = (self.low + self.high) / 2
        self.span = self.high - self.low
        self.star = 1 if 3 <= self.span <= 5 else self.span / 4
        self.global_mean = fmean(values)
        self.mu = {u: fmean(ratings.values()) for u, ratings in self.r.items()}
        self.sigma = {u: pstdev(ratings.values()) for u, ratings in self.r.items()}
        self.item_mu = {i: fmean(ratings.values()) for i, ratings in self.raters.items()}
        self.b_u = dict.fromkeys(self.r, 0)
        for _ in range(10):
            self.b_i = {
                i: sum(r - self.global_mean - self.b_u[u] for u, r in ratings.items()) / (len(ratings) + 3)
                for i, ratings in self.raters.items()
            }
            self.b_u = {
                u: sum(r - self.global_mean - self.b_i[i] for i, r in ratings.items()) / (len(ratings) + 5)
                for u, ratings in self.r.items()
            }

    def predict_baseline(self, u, i):
        return self.global_mean + self.b_u.get(u, 0) + self.b_i.get(i, 0)

    def list_co_ratings(self, u, v):
        """List each co-rated item with u's and v's ratings of it."""
        return [(i, a, self.r[v][i]) for i, a in self.r[u].items() if i in self.r[v]]

    def compute_similarity(self, name, u, v):
        """Compute the similarity of u and v under the measure `name`."""
        co_ratings = self.list_co_ratings(u, v)
        c = len(co_ratings)
        if not c and name not in ("bcf", "three-segment", "itr"):
            return 0
        size_u = len(self.r[u])
        size_v = len(self.r[v])
        mu = self.mu
        item_mu = self.item_mu
        ratings_u = [a for _, a, _ in co_ratings]
        ratings_v = [b for _, _, b in co_ratings]
        msd = fmean((a - b) ** 2 for _, a, b in co_ratings) if c else 0
        pearson = cosine([(a - mu[u], b - mu[v]) for _, a, b in co_ratings])
        jaccard = c / (size_u + size_v - c)
        preference_difference = abs(mu[u] - mu[v]) * abs(self.sigma[u] - self.sigma[v]) / self.star**2
        match name:
            case "pearson":
                return pearson
            case "nhsm":
                pss = sum(self._compute_pss(i, a, b) for i, a, b in co_ratings)
                return pss * c / (size_u * size_v) * sigmoid(-preference_difference)
            case "relativeness":
                return 100 * (self.span * c - sum(abs(a - b) for _, a, b in co_ratings)) / (self.span * c)
            case "cos":
                return cosine([(a, b) for _, a, b in co_ratings])
            case "cosine":
                return cosine([(self.r[u].get(i, 0), self.r[v].get(i, 0)) for i in self.raters])
            case "centred-cosine":
                return cosine([(self.r[u].get(i, mu[u]) - mu[u], self.r[v].get(i, mu[v]) - mu[v]) for i in self.raters])
            case "adjusted-cosine":
                return cosine([(a - item_mu[i], b - item_mu[i]) for i, a, b in co_ratings])
            case "pearson-corated":
                return cosine([(a - fmean(ratings_u), b - fmean(ratings_v)) for _, a, b in co_ratings])
            case "residual":
                baseline = self.predict_baseline
                return cosine([(a - baseline(u, i), b - baseline(v, i)) for i, a, b in co_ratings])
            case "cpc":
                return cosine([(a - self.mid, b - self.mid) for _, a, b in co_ratings])
            case "src":
                return cosine([(self._center_rank(u, a), self._center_rank(v, b)) for _, a, b in co_ratings])
            case "jaccard":
                return jaccard
            case "tversky":
                return 2 * c / (size_u + size_v)
            case "relevant-jaccard":
                return 1 / (1 + 1 / c + (size_u - c) / (1 + size_u - c) + 1 / (1 + size_v - c))
            case "euclidean":
                return 1 / (1 + math.dist(ratings_u, ratings_v) / self.star)
            case "msd":
                return 1 / (1 + msd / self.star**2)
            case "jmsd":
                return jaccard * (1 - msd / self.span**2)
            case "cjmsd":
                return (size_v - c) / len(self.raters) * self.compute_similarity("jmsd", u, v)
            case "rjmsd":
                return self.compute_similarity("relevant-jaccard", u, v) * (1 - msd / self.span**2)
            case "triangle":
                return compute_triangle(ratings_u, ratings_v)
            case "tmj":
                return compute_triangle(ratings_u, ratings_v) * jaccard
            case "itr":
                x = [self.r[u].get(i, 0) for i in self.raters]
                y = [self.r[v].get(i, 0) for i in self.raters]
                return compute_triangle(x, y) * sigmoid(-preference_difference)
            case "ipwr":
                weighted_ratings = [(a * (mu[u] - item_mu[i]), b * (mu[v] - item_mu[i])) for i, a, b in co_ratings]
                return math.cos(preference_difference) / 2 + cosine(weighted_ratings) / 2
            case "sigmoid-pearson":
                return pearson * sigmoid(c / 2)
            case "cf-hw":
                return pearson * min(c, 50) / 50
            case "cf-mw":
                return pearson * max(c, 50) / 50
            case "cf-ra" | "ra-cos" | "ra-cpc" | "ra-src":
                base_name = "pearson" if name == "cf-ra" else name.removeprefix("ra-")
                return self.compute_similarity(base_name, u, v) * sum(1 / len(self.raters[i]) for i, _, _ in co_ratings)
            case "cf-diff":
                return self.compute_similarity("cf-ra", u, v) / size_v
            case "cf-rank":
                return pearson * (1 - sum(len(self.list_co_ratings(u, w)) > c for w in self.r if w != u) / len(self.r))
            case "pip":
                return sum(self._compute_pip(i, a, b) for i, a, b in co_ratings)
            case "singularities":
                return self._compute_singularities(co_ratings)
            case "bcf":
                return jaccard + self._compute_bcf_sum(u, v)
            case "three-segment" if size_u > 20:
                return pearson
            case "three-segment":
                norm = math.sqrt(self._compute_bcf_sum(u, u) * self._compute_bcf_sum(v, v))
                return self._compute_bcf_sum(u, v) / norm if norm else 0
        raise KeyError(name)

    def rank_neighbors(self, name, u, min_overlap=0, shrinkage=0):
        """List every other user with their similarity to u, in descending order. Ties go to the lower id."""
        tolerance = 0 if name == "nhsm" else 1e-13
        weights = {}
        for v in self.r.keys() - {u}:
            c = len(self.list_co_ratings(u, v))
            weight = self.compute_similarity(name, u, v)
            if shrinkage:
                weight *= max(c - 1, 0) / (max(c - 1, 0) + shrinkage)
            weights[v] = weight if c >= min_overlap and abs(weight) > tolerance else 0
        return sorted(weights.items(), key=lambda entry: (-float(f"{entry[1]:.10e}"), entry[0]))

    def predict(
        self,
        candidates,
        u,
        i,
        k,
        select="raters",
        negatives="keep",
        threshold=-math.inf,
        predictor="centred",
        damping=0,
    ):
        """Return the predicted rating and its neighbour count, from (user, weight) `candidates` in descending order."""
        raters = self.raters.get(i, {})
        top_k = [(v, w) for v, w in candidates if select == "global" or v in raters][:k]
        neighbors = [
            (v, w)
            for v, w in top_k
            if v in raters and w and w > threshold + 1e-11 * abs(w) and (w > 0 or negatives == "keep")
        ]

        def get_center(user):
            return self.predict_baseline(user, i) if predictor == "residual" else self.mu.get(user, self.global_mean)

        value = get_center(u)
        if neighbors and predictor == "average":
            value = fmean(raters[v] for v, _ in neighbors)
        elif neighbors:
            weight_sum = sum(abs(w) for _, w in neighbors)
            value += sum(w * (raters[v] - get_center(v)) for v, w in neighbors) / (weight_sum + damping)
        return min(max(value, self.low), self.high), len(neighbors)

    def _center_rank(self, u, rating):
        ratings = self.r[u].values()
        rank = sum(other < rating for other in ratings) + (sum(other == rating for other in ratings) + 1) / 2
        return rank - (len(ratings) + 1) / 2

    def _compute_pss(self, i, a, b):
        proximity = 1 - sigmoid(abs(a - b) / self.star)
        significance = sigmoid(abs(a - self.mid) * abs(b - self.mid) / self.star**2)
        singularity = 1 - sigmoid(abs((a + b) / 2 - self.item_mu[i]) / self.star)
        return proximity * significance * singularity

    def _compute_pip(self, i, a, b):
        a, b, mid, mu = (value / self.star for value in (a, b, self.mid, self.item_mu[i]))
        is_disagreement = min(a, b) < mid - 1e-9 and max(a, b) > mid + 1e-9
        impact = (abs(a - mid) + 1) * (abs(b - mid) + 1)
        popularity = 1 + ((a + b) / 2 - mu) ** 2 if min(a, b) > mu + 1e-9 or max(a, b) < mu - 1e-9 else 1
        proximity = (2 * self.span / self.star + 1 - abs(a - b) * (2 if is_disagreement else 1)) ** 2
        return proximity * (1 / impact if is_disagreement else impact) * popularity

    def _compute_singularities(self, co_ratings):
        def is_positive(rating):
            return rating > self.mid + 1e-9

        def compute_singularity(i, rating):
            return 1 - sum(is_positive(other) == is_positive(rating) for other in self.raters[i].values()) / len(self.r)

        groups = defaultdict(list)
        for i, a, b in co_ratings:
            agreement = (1 - ((a - b) / self.span) ** 2) * compute_singularity(i, a) * compute_singularity(i, b)
            groups[is_positive(a) + is_positive(b)].append(agreement)
        return sum(map(fmean, groups.values())) / 3

    def _compute_bcf_sum(self, u, v):
        """Compute BCF's double sum over pairs of items."""

        def discretize(rating):
            return rating if len(self.levels) <= 21 else min(int((rating - self.low) / self.span * 10 + 1e-9), 9)

        def compute_bhattacharyya(i, j):
            x = [discretize(rating) for rating in self.raters[i].values()]
            y = [discretize(rating) for rating in self.raters[j].values()]
            return sum(math.sqrt(x.count(h) / len(x) * y.count(h) / len(y)) for h in set(x))

        if min(self.sigma[u], self.sigma[v]) < 1e-9:
            return 0
        total = sum(
            compute_bhattacharyya(i, j) * (a - self.mu[u]) * (b - self.mu[v])
            for i, a in self.r[u].items()
            for j, b in self.r[v].items()
        )
        return total / (self.sigma[u] * self.sigma[v]) if abs(total) > 1e-12 else 0
