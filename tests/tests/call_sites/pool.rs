use fanlane::Pool;
use futures_lite::{StreamExt, stream};

use crate::{BoxError, spawned};

#[tokio::test]
async fn map_and_try_map_collect_borrowed_outputs() {
    spawned!(|client, texts| {
        let words = fanlane::map(texts(), 8, |text| client.first_word(text)).await;
        assert_eq!(words[1].as_ref().unwrap(), &"blue");
        let words = fanlane::try_map(texts(), 8, |text| client.first_word(text)).await;
        assert_eq!(words.unwrap(), ["red", "blue"]);
    });
}

#[tokio::test]
async fn consumers_take_borrowed_outputs() {
    spawned!(|client, texts| {
        let words = || fanlane::map(texts(), 8, |text| client.first_word(text));
        words().for_each(|_, word| async move { assert!(word.is_ok()) }).await;
        words()
            .try_for_each(|_, word| async move { client.first_word(word?).await.map(drop) })
            .await
            .unwrap();
        let joined = words()
            .in_order(256)
            .fold(String::new(), |all, _, word| async move { all + word.unwrap() })
            .await;
        assert_eq!(joined, "redblue");
        let letters = words()
            .try_fold(0, |sum, _, word| async move { Ok::<_, BoxError>(sum + word?.len()) })
            .await;
        assert_eq!(letters.unwrap(), 7);
    });
}

#[tokio::test]
async fn streams_go_in_and_come_out() {
    spawned!(|client, texts| {
        let mut words =
            fanlane::map_stream(stream::iter(texts()), 8, |text| client.first_word(text))
                .in_order(8)
                .into_stream();
        while let Some((index, word)) = words.next().await {
            assert_eq!(word.unwrap(), ["red", "blue"][index]);
        }
    });
}

#[tokio::test]
async fn a_pool_takes_borrowed_items_from_its_consumer() {
    spawned!(|client, texts| {
        let (pool, mut rest) = (Pool::new(8), texts());
        pool.push(rest.next().unwrap());
        let count = pool
            .run(|text| client.first_word(text))
            .fold(0, |count, _, _| {
                rest.next().into_iter().for_each(|text| pool.push(text));
                async move { count + 1 }
            })
            .await;
        assert_eq!(count, 2);
    });
}
