"""SASRec (Kang and McAuley 2018), with the softmax loss of Klenitskiy and Vasilev (2023).

A step is one entry of a user's sequence, and a window is up to `length` consecutive steps. A batch holds its windows'
steps in one matrix without padding, and only attention sees them as padded rows.
"""

from collections.abc import Sequence
from itertools import batched
from typing import Annotated, Literal, NamedTuple

import numpy as np
lazy import torch
lazy from torch.nn import functional

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.arrays import partition_by_cost, partition_by_size
from cupcf_cli.kernels.csr import build_indptr, concatenate_ranges, expand_indptr, select_row_entries
from cupcf_cli.kernels.types import Array, IntArray
from cupcf_cli.models.model_adapter import method
from cupcf_cli.models.neural.averaging import AveragingAdam
from cupcf_cli.models.neural.runtime import Device, NeuralModel, Seed, Tensor, configure_thread, resolve_min_rating
from cupcf_cli.models.ranking import create_positive_option

INITIAL_STD = 0.02
AVERAGING_RATE = 3
LOSS_CHUNK_SIZE = 128
"""The number of rows of logits that exist at a time on the CPU, so that they stay in its cache."""

type Layer = tuple[Tensor, Tensor]
"""The weight and the bias of a linear layer or of a layer normalization."""


class Block(NamedTuple):
    """The layers of one self-attention block."""

    attention_norm: Layer
    query_key_value: Layer
    attention_output: Layer
    feed_forward_norm: Layer
    hidden: Layer
    output: Layer


class Weights(NamedTuple):
    """The trainable tensors. `items` is the paper's M, which also scores the output, and `positions` is its P."""

    items: Tensor
    positions: Tensor
    blocks: list[Block]
    final_norm: Layer

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> Weights:
        """Name the flat list of tensors that the optimizer holds, which is in the order of the fields."""
        items, positions, *layer_tensors = tensors
        *layers, final_norm = zip(layer_tensors[::2], layer_tensors[1::2], strict=True)
        blocks = list(map(Block._make, batched(layers, len(Block._fields), strict=True)))
        return cls(items, positions, blocks, final_norm)


class NegativeMask(NamedTuple):
    """The columns of the logits that each target of a batch omits: its own item, and its user's earlier items.

    Attributes:
        first_positions: For each window and column, the item's first position in the user's sequence, or infinity.
        windows: Each target's row of `first_positions`.
        positions: Each target's position in the user's sequence.
        columns: Each target's own column.
    """

    first_positions: Tensor
    windows: Tensor
    positions: Tensor
    columns: Tensor

    def compute_offsets(self, rows: slice) -> Tensor:
        """Return what to add to the logits of the targets in `rows`: 0, or a huge negative number to omit one."""
        offsets = self.first_positions.index_select(0, self.windows[rows]).sub_(self.positions[rows, None])
        return offsets.clamp_(max=0).mul_(1e9).scatter_(1, self.columns[rows, None], -np.inf)


@method("sasrec", max_epochs=100, early_stopping_epochs=6, validation_interval=2)
class SASRec(NeuralModel):
    """Self-attention over the user's latest items (Kang and McAuley 2018), with a softmax loss. Needs PyTorch.

    F_t · M_i, where M holds the item embeddings, and F_t is the output of `blocks` causal self-attention blocks at
    the user's last step. The loss is the cross-entropy of each next item against a sample of the items that the user
    has not had yet (Klenitskiy and Vasilev 2023). Scores come from a running average of the weights.
    """

    @configure_thread()
    def __init__(
        self,
        train: TrainingSet,
        width: Annotated[int, Option(Integer(1, 4096), "Embedding size", search_domain=(32, 64, 128))] = 64,
        blocks: Annotated[int, Option(Integer(1, 32), "Number of self-attention blocks", search_domain=(1, 2, 3))] = 2,
        heads: Annotated[int, Option(Integer(1, 64), "Number of attention heads, which must divide width")] = 1,
        length: Annotated[int, Option(Integer(1, 4096), "Number of latest items that are input")] = 100,
        dropout: Annotated[
            float | None,
            Option(Number(0, 0.95), "Dropout rate; auto falls with the steps per item", "auto", Range(0.1, 0.6)),
        ] = None,
        negatives: Annotated[
            int | None, Option(Integer(1, 10**9), "Mean sample size of the softmax; auto grows with the items", "auto")
        ] = None,
        learning_rate: Annotated[
            float, Option(Number(0, 1, min_open=True), "Adam's learning rate", search_domain=Range(0.0005, 0.01))
        ] = 0.004,
        batch_size: Annotated[
            int | None, Option(Integer(1, 10**6), "Steps in a batch; auto grows with the data", "auto")
        ] = None,
        positive: Annotated[float | Literal["auto"] | None, create_positive_option("a next item")] = "auto",
        seed: Seed = 42,
        device: Device = "cpu",
    ) -> None:
        super().__init__(seed, device)
        if width % heads:
            raise ConfigError(f"sasrec needs a width that is a multiple of heads, and has width={width},heads={heads}.")
        sequences = train.chronological_ratings
        self.indptr = sequences.indptr
        self.items = sequences.indices.astype(np.int64)
        self.is_target = sequences.data >= resolve_min_rating(train, positive)
        self.is_known_item = train.item.size > 0
        self.allows_repeats = train.allows_repeats
        negatives = negatives or int(np.clip(train.catalogue_size // 3, 1024, 4096))
        self.sampling_rate = min(negatives / train.catalogue_size, 1)
        self.head_count = heads
        # A position that no training step has would keep its random embedding.
        self.length = int(np.clip(np.diff(self.indptr).max() - 1, 1, length))
        self.dropout = _select_dropout(len(self.items) / train.catalogue_size) if dropout is None else dropout
        self.batch_size = batch_size or int(np.clip(len(self.items) // 64, 128, 4096))
        parameters = self._create_parameters(train.n_items, width, blocks)
        self.weights = Weights.from_tensors(parameters)
        self.optimizer = AveragingAdam(parameters, learning_rate, AVERAGING_RATE)

    @configure_thread()
    def train_epoch(self) -> None:
        """Predict each target once, from the earlier steps of its window."""
        generator = self.create_generator()
        users, starts, lengths = self._sample_windows()
        order = np.lexsort((self.random.random(len(lengths)), lengths))  # Similar lengths need little padding.
        batches = partition_by_cost(lengths[order], self.batch_size)
        for batch_index in self.random.permutation(len(batches)):
            windows = order[batches[batch_index]]
            self._train_batch(users[windows], starts[windows], lengths[windows], generator)

    @configure_thread()
    def score(self, users: UserBatch) -> Array:
        """Score the next item. An item without a training step is no input and has no score."""
        sequences = users.chronological_ratings
        sequences = sequences.filter_entries(self.is_known_item[sequences.indices])
        lengths = np.minimum(np.diff(sequences.indptr), self.length)
        items = sequences.indices[concatenate_ranges(sequences.indptr[1:] - lengths, lengths)].astype(np.int64)
        scores = np.full((len(users), len(self.is_known_item)), np.nan, np.float32)
        weights = Weights.from_tensors(self.optimizer.averages)
        # A small catalogue has large batches of users, whose activations would outweigh their scores.
        order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
        indptr = build_indptr(lengths)
        with torch.no_grad():
            for batch in partition_by_cost(lengths[order], self.batch_size):
                rows = order[batch]
                batch_indptr, steps = select_row_entries(indptr, rows)
                states = self._encode(weights, weights.items[self.to_tensor(items[steps])], lengths[rows])
                scores[rows] = (states[self.to_tensor(batch_indptr[1:] - 1)] @ weights.items.T).cpu().numpy()
        scores[:, ~self.is_known_item] = np.nan
        return scores

    def _create_parameters(self, item_count: int, width: int, block_count: int) -> list[Tensor]:
        def create_norm() -> Layer:
            return self.create_parameter(width, mean=1), self.create_parameter(width)

        def create_linear(output_width: int = width) -> Layer:
            return self.create_parameter(output_width, width, std=INITIAL_STD), self.create_parameter(output_width)

        parameters = [self.create_parameter(count, width, std=INITIAL_STD) for count in (item_count, self.length)]
        for _ in range(block_count):
            parameters += [*create_norm(), *create_linear(3 * width), *create_linear()]
            parameters += [*create_norm(), *create_linear(), *create_linear()]
        return [*parameters, *create_norm()]

    def _encode(
        self, weights: Weights, embeddings: Tensor, lengths: IntArray, generator: torch.Generator | None = None
    ) -> Tensor:
        """Return F_t for each step of windows with these `lengths`. Dropout applies if there is a `generator`."""
        width = embeddings.shape[1]
        positions = self.to_tensor(concatenate_ranges(np.zeros_like(lengths), lengths))
        states = embeddings * width**0.5 + functional.embedding(positions, weights.positions)
        states = self._apply_dropout(functional.layer_norm(states, [width]), generator)
        for block in weights.blocks:
            normalized = functional.layer_norm(states, [width], *block.attention_norm)
            attended = self._attend(functional.linear(normalized, *block.query_key_value), lengths)
            states = states + self._apply_dropout(functional.linear(attended, *block.attention_output), generator)
            normalized = functional.layer_norm(states, [width], *block.feed_forward_norm)
            hidden = functional.linear(normalized, *block.hidden).relu_()
            states = states + self._apply_dropout(functional.linear(hidden, *block.output), generator)
        return functional.layer_norm(states, [width], *weights.final_norm)

    def _attend(self, projections: Tensor, lengths: IntArray) -> Tensor:
        """Compute softmax(QKᵀ / √d)V within each window, from each step's query, key and value."""
        positions = np.arange(lengths.max())
        # Padding repeats a window's last step, and the causal mask hides it from the other steps.
        padded_rows = build_indptr(lengths)[:-1, None] + np.minimum(positions, lengths[:, None] - 1)
        padded = projections.index_select(0, self.to_tensor(padded_rows.ravel()))
        queries, keys, values = padded.view(*padded_rows.shape, 3, self.head_count, -1).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        step_rows = self.to_tensor(np.flatnonzero(positions < lengths[:, None]))
        return attended.transpose(1, 2).reshape(padded_rows.size, -1).index_select(0, step_rows)

    def _apply_dropout(self, values: Tensor, generator: torch.Generator | None) -> Tensor:
        """Drop units at a rate that is a multiple of 1/256. Random numbers are slow, so each serves eight units."""
        if generator is None:
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=self.device)
        random_bytes = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[: values.numel()]
        threshold = round(256 * self.dropout)
        return values * random_bytes.ge_(threshold).view_as(values).float().mul_(256 / (256 - threshold))

    def _sample_windows(self) -> tuple[IntArray, IntArray, IntArray]:
        """Cut each long sequence into windows at a random offset. Return each window's user, first step and length."""
        input_counts = np.diff(self.indptr) - 1
        offsets = self.random.integers(self.length, size=len(input_counts)) * (input_counts > self.length)
        users = expand_indptr(self.indptr).astype(np.int64)
        positions = np.arange(len(users)) - self.indptr[users]
        is_input = positions < input_counts[users]
        starts = np.flatnonzero(is_input & ((positions == 0) | (positions % self.length == offsets[users])))
        return users[starts], starts, np.add.reduceat(is_input, starts)

    def _train_batch(self, users: IntArray, starts: IntArray, lengths: IntArray, generator: torch.Generator) -> None:
        steps = concatenate_ranges(starts, lengths)
        target_rows = np.flatnonzero(self.is_target[steps + 1])
        if not len(target_rows):
            return
        targets = self.items[steps[target_rows] + 1]
        is_sampled = self.is_known_item & (self.random.random(len(self.is_known_item)) < self.sampling_rate)
        # One lookup serves all three groups, since each lookup has a gradient as large as the embeddings.
        groups = self.items[steps], targets, np.flatnonzero(is_sampled)
        embeddings = functional.embedding(self.to_tensor(np.concatenate(groups)), self.weights.items)
        input_embeddings, target_embeddings, negative_embeddings = embeddings.split(list(map(len, groups)))
        states = self._encode(self.weights, input_embeddings, lengths, generator)
        states = states.index_select(0, self.to_tensor(target_rows))
        # The sample holds this fraction of the softmax's denominator, so the target's term is scaled to match.
        target_logits = (states * target_embeddings).sum(dim=1) + np.log(self.sampling_rate)

        # Column 0 of the logits is the target's, so it can absorb the masks of the items that were not sampled.
        columns = np.cumsum(is_sampled) * is_sampled
        first_positions = np.full((len(users), 1 + len(negative_embeddings)), np.inf, np.float32)
        if not self.allows_repeats:  # A list omits the user's earlier items, so they are not negatives.
            indptr, own_steps = select_row_entries(self.indptr, users)
            own_positions = concatenate_ranges(np.zeros_like(users), np.diff(indptr)).astype(np.float32)
            np.minimum.at(first_positions, (expand_indptr(indptr), columns[self.items[own_steps]]), own_positions)
        windows = np.repeat(np.arange(len(users)), lengths)[target_rows]
        positions = (steps[target_rows] + 1 - self.indptr[users[windows]]).astype(np.float32)
        mask_arrays: list[Array] = [first_positions, windows, positions, columns[targets]]
        mask = NegativeMask(*map(self.to_tensor, mask_arrays))
        inputs = target_logits, states, negative_embeddings
        with torch.no_grad():
            gradients = _compute_loss_gradients(*inputs, mask)
        torch.autograd.backward(inputs, gradients)
        self.optimizer.apply_gradients()


def _compute_loss_gradients(
    target_logits: Tensor, states: Tensor, negative_embeddings: Tensor, mask: NegativeMask
) -> tuple[Tensor, Tensor, Tensor]:
    """Differentiate the summed cross-entropy by its first three arguments. Autograd would store all the logits.

    Args:
        target_logits: Each target's logit, which is column 0 of its softmax.
        states: F_t for each target.
        negative_embeddings: The embeddings of the sampled items, which are columns 1 and up.
        mask: The sampled items that are not negatives of each target.
    """
    embeddings = functional.pad(negative_embeddings, (0, 0, 1, 0))
    target_gradient = torch.empty_like(target_logits)
    state_gradient = torch.empty_like(states)
    embedding_gradient = torch.zeros_like(embeddings)
    for rows in partition_by_size(len(states), len(states) if states.is_cuda else LOSS_CHUNK_SIZE):
        logits = mask.compute_offsets(rows).addmm_(states[rows], embeddings.T)
        logits[:, 0] = target_logits[rows]
        probabilities = logits.softmax(dim=1)
        target_gradient[rows] = probabilities[:, 0] - 1
        state_gradient[rows] = probabilities @ embeddings
        embedding_gradient.addmm_(probabilities.T, states[rows])
    return target_gradient, state_gradient, embedding_gradient[1:]


def _select_dropout(steps_per_item: float) -> float:
    """Select the rate of `dropout=auto`. Items with few steps need more regularization."""
    return float(np.interp(np.log(steps_per_item), np.log([10, 300]), [0.5, 0.2]))
