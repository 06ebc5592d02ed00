import pandas as pd
import surprise

rows = []
for fold in range(1, 6):
    train = pd.read_csv(f"folds/{fold}/train.csv", dtype={"user": str, "item": str})
    test = pd.read_csv(f"folds/{fold}/test.csv", dtype={"user": str, "item": str})
    data = surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(1, 5)))
    model = surprise.SVD(random_state=0).fit(data.build_full_trainset())
    rows += [(fold, user, item, model.predict(user, item).est) for user, item, _ in test.to_numpy()]
pd.DataFrame(rows, columns=["fold", "user", "item", "prediction"]).to_csv("theirs.csv", index=False)
