//! The token travels only in a header. No cookie or form can carry it, so no other site can use it.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use crate::{
    Api,
    problem::{Answer, Problem},
};

pub async fn require_token(
    State(api): State<Arc<Api>>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let token = api.token.as_ref().map(|token| token.expose_secret().trim());
    let Some(token) = token.filter(|token| !token.is_empty()) else {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "http.token is not set, so this route is off",
        ));
    };
    let header = request.headers().get(header::AUTHORIZATION);
    let given = header.and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
    let is_right = given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    });
    if !is_right {
        let detail = "send the right token, as Authorization: Bearer TOKEN";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    Ok(next.run(request).await)
}
