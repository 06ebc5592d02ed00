"""The method classes of the public API. Each takes its options as keyword arguments."""

lazy from cupcf_cli.data.user_batch import UserBatch
lazy from cupcf_cli.models.base import Method
lazy from cupcf_cli.models.baselines.means import Bias, GlobalMean, ItemMean, UserMean
lazy from cupcf_cli.models.baselines.popular import Popular
lazy from cupcf_cli.models.baselines.random_scores import RandomScores
lazy from cupcf_cli.models.clustering.kmeans import KMeans
lazy from cupcf_cli.models.factorization.bpr import BPR
lazy from cupcf_cli.models.factorization.ials import ImplicitALS
lazy from cupcf_cli.models.factorization.mf import MatrixFactorisation
lazy from cupcf_cli.models.factorization.non_negative import NonNegativeMF
lazy from cupcf_cli.models.factorization.svdpp import SVDPlusPlus
lazy from cupcf_cli.models.graph.chebycf import ChebyCF
lazy from cupcf_cli.models.graph.rp3beta import RP3Beta
lazy from cupcf_cli.models.graph.spectral import GraphFilter, PureSVD
lazy from cupcf_cli.models.knn.method import Neighbours
lazy from cupcf_cli.models.knn.plugin_predictor import Vote, Votes, predictor
lazy from cupcf_cli.models.knn.slope_one import SlopeOne
lazy from cupcf_cli.models.linear.ease import Ease
lazy from cupcf_cli.models.linear.slim import Slim
lazy from cupcf_cli.models.model import Model
lazy from cupcf_cli.models.model_adapter import method
lazy from cupcf_cli.models.sequential.markov import Markov
lazy from cupcf_cli.models.sequential.ridge import NextRidge
lazy from cupcf_cli.models.sequential.rules import SequentialRules
lazy from cupcf_cli.papers.cupcf_baselines import LeaderKMeans

__all__ = [
    "BPR",
    "Bias",
    "ChebyCF",
    "Ease",
    "GlobalMean",
    "GraphFilter",
    "ImplicitALS",
    "ItemMean",
    "KMeans",
    "LeaderKMeans",
    "Markov",
    "MatrixFactorisation",
    "Method",
    "Model",
    "Neighbours",
    "NextRidge",
    "NonNegativeMF",
    "Popular",
    "PureSVD",
    "RP3Beta",
    "RandomScores",
    "SVDPlusPlus",
    "SequentialRules",
    "Slim",
    "SlopeOne",
    "UserBatch",
    "UserMean",
    "Vote",
    "Votes",
    "method",
    "predictor",
]
