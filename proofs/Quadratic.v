(** The quadratic backup. The cost is minus the reward, and the cost to come is at most [z' M z]. *)

From VerifiedBounds Require Export Forms.

(** Entry 0 of [z] is 1, so an affine form is [dot n a z], and a quadratic's constant is [M 0 0]. *)
Definition symbols (n : nat) (z : vector) : Prop := (0 < n)%nat /\ z O = 1 /\ inside n cube z.

(** Matrices need not be symmetric. *)
Definition matrix := nat -> nat -> R.
Definition quad (n : nat) (M : matrix) (z : vector) : R := sum n (fun i => sum n (fun j => M i j * z i * z j)).

Definition one : vector := fun i => match i with O => 1 | _ => 0 end.
Definition outer (a b : vector) : matrix := fun i j => a i * b j.
Definition plus (M : matrix) (c : R) (N : matrix) : matrix := fun i j => M i j + c * N i j.
Definition raise (M : matrix) (c : R) : matrix := plus M c (outer one one).

(** ** Algebra *)

Lemma quad_ext n M z z' : (forall i, (i < n)%nat -> z i = z' i) -> quad n M z = quad n M z'.
Proof. intros same. do 2 (apply sum_ext; intros). rewrite !same by assumption. reflexivity. Qed.

Lemma quad_sum n m (M : nat -> matrix) z :
  quad n (fun i j => sum m (fun a => M a i j)) z = sum m (fun a => quad n (M a) z).
Proof.
  induction m as [|m IH]; simpl; [do 2 (apply sum_zero; intros); ring|].
  rewrite <- IH. unfold quad. do 2 (rewrite <- sum_plus; apply sum_ext; intros). ring.
Qed.

Lemma quad_scale n c M z : quad n (fun i j => c * M i j) z = c * quad n M z.
Proof. unfold quad. do 2 (rewrite <- sum_scale; apply sum_ext; intros). ring. Qed.

Lemma quad_plus n M c N z : quad n (plus M c N) z = quad n M z + c * quad n N z.
Proof. unfold quad, plus. do 2 (rewrite <- sum_scale, <- sum_plus; apply sum_ext; intros). ring. Qed.

Lemma quad_outer n a b z : quad n (outer a b) z = dot n a z * dot n b z.
Proof.
  unfold dot at 1. rewrite Rmult_comm, <- sum_scale. apply sum_ext; intros.
  unfold dot, outer. rewrite Rmult_comm, <- sum_scale. apply sum_ext; intros. ring.
Qed.

Lemma dot_one n z : symbols n z -> dot n one z = 1.
Proof.
  intros (some & first & _). destruct n; [lia|].
  unfold dot. rewrite sum_shift, sum_zero; simpl; intros; lra.
Qed.

Lemma quad_raise n M c z : symbols n z -> quad n (raise M c) z = quad n M z + c.
Proof. intros. unfold raise. rewrite quad_plus, quad_outer, dot_one by assumption. ring. Qed.

(** [F' P F]: the quadratic [P] of the [m] forms that are the rows of [F]. *)
Definition compose (m : nat) (P F : matrix) : matrix :=
  fun i j => sum m (fun a => sum m (fun b => P a b * outer (F a) (F b) i j)).

Lemma quad_compose n m P F z : quad n (compose m P F) z = quad m P (fun a => dot n (F a) z).
Proof. unfold compose. do 2 (rewrite quad_sum; apply sum_ext; intros). rewrite quad_scale, quad_outer. ring. Qed.

(** ** Eliminating symbols *)

Lemma cross_term u y mu : 0 < mu -> 2 * u * y <= mu * u ^ 2 + y ^ 2 / mu.
Proof.
  intros. assert (0 <= mu * (u - y / mu) ^ 2) by (apply Rmult_le_pos; [lra | apply pow2_ge_0]).
  replace (mu * u ^ 2 + y ^ 2 / mu) with (2 * u * y + mu * (u - y / mu) ^ 2) by (field; lra). lra.
Qed.

Theorem pivot_sound a u y mu : 0 < mu -> -1 <= u <= 1 -> a * u ^ 2 + 2 * u * y <= Rmax (a + mu) 0 + y ^ 2 / mu.
Proof.
  intros pivot small. pose proof (cross_term u y mu pivot). assert (0 <= u ^ 2 <= 1) by nra.
  unfold Rmax. destruct (Rle_dec _ _); nra.
Qed.

(** Symbol [n], the last, goes. The numbering of the symbols is free, and with it the order in which they go. *)
Definition column (n : nat) (M : matrix) : vector := fun i => (M i n + M n i) / 2.
Definition eliminate (n : nat) (mu : R) (M : matrix) : matrix :=
  raise (plus M (/ mu) (outer (column n M) (column n M))) (Rmax (M n n + mu) 0).

Lemma quad_last n M z : quad (S n) M z = quad n M z + M n n * z n ^ 2 + 2 * z n * dot n (column n M) z.
Proof.
  replace (2 * z n * _) with (sum n (fun i => M i n * z i * z n) + sum n (fun j => M n j * z n * z j)).
  - unfold quad; simpl. rewrite sum_plus. ring.
  - unfold dot, column. rewrite <- sum_plus, <- sum_scale. apply sum_ext; intros; field.
Qed.

Lemma fewer_symbols m n z : symbols n z -> (0 < m <= n)%nat -> symbols m z.
Proof. intros (_ & first & small) ?. split; [lia | split; [exact first|]]. intros i ?. apply small. lia. Qed.

Theorem eliminate_sound n mu M z :
  (0 < n)%nat -> 0 < mu -> symbols (S n) z -> quad (S n) M z <= quad n (eliminate n mu M) z.
Proof.
  intros some pivot all. unfold eliminate.
  rewrite quad_last, quad_raise, quad_plus, quad_outer by (apply (fewer_symbols _ _ _ all); lia).
  destruct all as (_ & _ & small).
  pose proof (pivot_sound (M n n) (z n) (dot n (column n M) z) mu pivot (small n ltac:(lia))). lra.
Qed.

(** The specification's two ways. Its [a] is [- M n n], and its [y] is [-2] times the column. *)
Definition complete_square (n : nat) (M : matrix) : matrix := plus M (/ - M n n) (outer (column n M) (column n M)).

Theorem diagonal_sound n M z : M n n < 0 -> quad (S n) M z <= quad n (complete_square n M) z.
Proof.
  intros. unfold complete_square. rewrite quad_last, quad_plus, quad_outer.
  pose proof (cross_term (z n) (dot n (column n M) z) (- M n n) ltac:(lra)). lra.
Qed.

Definition size (n : nat) (a : vector) : R := sum n (fun i => Rabs (a i)).

Lemma dot_size n a z : inside n cube z -> - size n a <= dot n a z <= size n a.
Proof.
  intros small. replace (- size n a) with (-1 * size n a) by ring. unfold size, dot. rewrite <- sum_scale.
  split; apply sum_le; intros i index; specialize (small i index); simpl in small;
    unfold Rabs; destruct (Rcase_abs _); nra.
Qed.

Definition give_up (n : nat) (M : matrix) : matrix := raise M (Rabs (M n n) + 2 * size n (column n M)).

Theorem sizes_sound n M z : (0 < n)%nat -> symbols (S n) z -> quad (S n) M z <= quad n (give_up n M) z.
Proof.
  intros some all. pose proof (fewer_symbols n _ _ all ltac:(lia)) as fewer.
  unfold give_up. rewrite quad_last, quad_raise by assumption.
  pose proof (dot_size n (column n M) z (proj2 (proj2 fewer))).
  pose proof (proj2 (proj2 all) n ltac:(lia)) as small. simpl in small. assert (0 <= z n ^ 2 <= 1) by nra.
  assert (M n n * z n ^ 2 <= Rabs (M n n)) by (unfold Rabs; destruct (Rcase_abs _); nra).
  assert (z n * dot n (column n M) z <= size n (column n M)) by nra. lra.
Qed.

(** ** Rounding *)

Definition distance (n : nat) (M N : matrix) : R := sum n (fun i => sum n (fun j => Rabs (M i j - N i j))).

Theorem rounding_sound n M N z : inside n cube z -> quad n M z <= quad n N z + distance n M N.
Proof.
  intros small. unfold quad, distance. rewrite <- sum_plus. apply sum_le; intros i row.
  rewrite <- sum_plus. apply sum_le; intros j col.
  assert (-1 <= z i * z j <= 1) by (pose proof (small i row); pose proof (small j col); simpl in *; nra).
  rewrite !Rmult_assoc. unfold Rabs. destruct (Rcase_abs _); nra.
Qed.

(** [reduces n M m N]: pivots, with rounding anywhere between them, take [M] in [n] entries to [N] in [m]. *)
Inductive reduces : nat -> matrix -> nat -> matrix -> Prop :=
| as_it_is n M N : (forall i j, (i < n)%nat -> (j < n)%nat -> M i j = N i j) -> reduces n M n N
| by_pivot n M mu m N : (0 < n)%nat -> 0 < mu -> reduces n (eliminate n mu M) m N -> reduces (S n) M m N
| by_diagonal n M m N : (0 < n)%nat -> M n n < 0 -> reduces n (complete_square n M) m N -> reduces (S n) M m N
| by_sizes n M m N : (0 < n)%nat -> reduces n (give_up n M) m N -> reduces (S n) M m N
| by_rounding n M computed c m N : distance n M computed <= c -> reduces n (raise computed c) m N -> reduces n M m N.

Theorem reduces_sound n M m N z : reduces n M m N -> symbols n z -> quad n M z <= quad m N z.
Proof.
  induction 1 as [n M N same | n M mu m N some pivot _ IH | n M m N some pivot _ IH | n M m N some _ IH
                 | n M computed c m N near _ IH]; intros all.
  - right. do 2 (apply sum_ext; intros). rewrite same by assumption. reflexivity.
  - eapply Rle_trans; [apply eliminate_sound; eassumption|]. apply IH, (fewer_symbols _ _ _ all). lia.
  - eapply Rle_trans; [apply diagonal_sound; assumption|]. apply IH, (fewer_symbols _ _ _ all). lia.
  - eapply Rle_trans; [apply sizes_sound; assumption|]. apply IH, (fewer_symbols _ _ _ all). lia.
  - specialize (IH all). rewrite quad_raise in IH by assumption.
    pose proof (rounding_sound n M computed z (proj2 (proj2 all))). lra.
Qed.

Fixpoint eliminate_all (kept : nat) (pivots : list R) (M : matrix) : matrix :=
  match pivots with [] => M | mu :: later => eliminate_all kept later (eliminate (length later + kept) mu M) end.

Theorem eliminate_all_sound kept pivots M z :
  (0 < kept)%nat -> Forall (Rlt 0) pivots -> symbols (length pivots + kept) z ->
  quad (length pivots + kept) M z <= quad kept (eliminate_all kept pivots M) z.
Proof.
  intros some positive. apply reduces_sound. revert M.
  induction positive as [|mu]; intros M; simpl; [apply as_it_is | apply by_pivot with mu]; auto; lia.
Qed.

(** ** Facts *)

(** [fact n z (multiplier, F)]: this multiple of [F] may be added to the cost. *)
Inductive fact (n : nat) (z : vector) : R * matrix -> Prop :=
| non_negative c F : 0 <= c -> 0 <= quad n F z -> fact n z (c, F)
| vanishing c F : quad n F z = 0 -> fact n z (c, F).

Theorem product_fact n z c a b : 0 <= c -> 0 <= dot n a z -> 0 <= dot n b z -> fact n z (c, outer a b).
Proof. intros. apply non_negative; [|rewrite quad_outer; apply Rmult_le_pos]; assumption. Qed.

Theorem complementary_fact n z c a b : dot n a z = 0 \/ dot n b z = 0 -> fact n z (c, outer a b).
Proof. intros zero. apply vanishing. rewrite quad_outer. destruct zero as [-> | ->]; ring. Qed.

Definition axis (j : nat) : vector := fun i => if Nat.eq_dec i j then 1 else 0.

Lemma dot_axis n j z : (j < n)%nat -> dot n (axis j) z = z j.
Proof.
  unfold dot, axis. induction n as [|n IH]; intros; [lia|]. simpl. destruct (Nat.eq_dec n j) as [->|].
  - rewrite sum_zero; [lra|]. intros i ?. destruct (Nat.eq_dec i j); [lia | lra].
  - rewrite IH by lia. lra.
Qed.

(** A symbol's own multiplier: [1 - z j ^ 2] is never negative. *)
Theorem symbol_fact n z c j :
  symbols n z -> (j < n)%nat -> 0 <= c -> fact n z (c, plus (outer one one) (-1) (outer (axis j) (axis j))).
Proof.
  intros all index ?. apply non_negative; [assumption|]. rewrite quad_plus, !quad_outer, dot_one, dot_axis by assumption.
  pose proof (proj2 (proj2 all) j index). simpl in *. nra.
Qed.

Fixpoint with_facts (facts : list (R * matrix)) (M : matrix) : matrix :=
  match facts with [] => M | (c, F) :: others => plus (with_facts others M) c F end.

Theorem facts_sound n z facts M : Forall (fact n z) facts -> quad n M z <= quad n (with_facts facts M) z.
Proof. induction 1 as [|? ? [c F|c F]]; simpl; rewrite ?quad_plus; nra. Qed.

(** ** Rows with errors *)

Record row := { coefficients : vector; doubt : R; truth : R }.
Definition stands_for (n : nat) (z : vector) (x : row) : Prop := Rabs (truth x - dot n (coefficients x) z) <= doubt x.

Definition lost (n : nat) (x y : row) : R :=
  doubt x * (size n (coefficients y) + doubt y) + doubt y * size n (coefficients x).

Lemma product_error n z x y : inside n cube z -> stands_for n z x -> stands_for n z y ->
  Rabs (truth x * truth y - quad n (outer (coefficients x) (coefficients y)) z) <= lost n x y.
Proof.
  intros small near_x near_y. unfold stands_for, lost in *. rewrite quad_outer.
  pose proof (Rabs_le _ _ (dot_size n (coefficients x) z small)).
  pose proof (Rabs_le _ _ (dot_size n (coefficients y) z small)).
  set (p := dot n (coefficients x) z) in *. set (q := dot n (coefficients y) z) in *.
  replace (_ - p * q) with ((truth x - p) * (q + (truth y - q)) + (truth y - q) * p) by ring.
  eapply Rle_trans; [apply Rabs_triang|]. rewrite !Rabs_mult. pose proof (Rabs_triang q (truth y - q)).
  apply Rplus_le_compat; apply Rmult_le_compat; try apply Rabs_pos; lra.
Qed.

(** The cost, the next step's quadratic and the facts are each a weighted sum of products of two rows. *)
Fixpoint true_sum (terms : list (R * row * row)) : R :=
  match terms with [] => 0 | (c, x, y) :: others => true_sum others + c * (truth x * truth y) end.

Fixpoint paid_for (n : nat) (terms : list (R * row * row)) : matrix :=
  match terms with
  | [] => fun _ _ => 0
  | (c, x, y) :: others =>
      raise (plus (paid_for n others) c (outer (coefficients x) (coefficients y))) (Rabs c * lost n x y)
  end.

Theorem rows_sound n z terms m N :
  symbols n z -> Forall (fun '(_, x, y) => stands_for n z x /\ stands_for n z y) terms ->
  reduces n (paid_for n terms) m N -> true_sum terms <= quad m N z.
Proof.
  intros all near reduced. eapply Rle_trans; [|exact (reduces_sound _ _ _ _ _ reduced all)]. clear reduced.
  induction near as [|[[c x] y] others [near_x near_y] _ IH]; simpl.
  - right. symmetry. do 2 (apply sum_zero; intros). ring.
  - rewrite quad_raise, quad_plus by assumption.
    pose proof (Rmult_le_compat_l _ _ _ (Rabs_pos c) (product_error n z x y (proj2 (proj2 all)) near_x near_y)) as paid.
    rewrite <- Rabs_mult in paid. pose proof (Rle_trans _ _ _ (Rle_abs _) paid). lra.
Qed.

(** ** The backup *)

(** An enclosure of a step, in [z = (1, e, u)]. Errors are among the symbols [u], so the forms are exact. *)
Record enclosure := {
  entries : nat;
  cost : matrix;
  next_form : nat -> vector;
  facts : list (R * matrix);
  goes_on : bool
}.

Section Backup.
Variables (d : nat) (s : system vector).

(** Before step [k], the state is in the set [known k], in a box, and costs at most [value k] from there. *)
Variable known : nat -> vector -> Prop.
Variables centre radius : nat -> vector.
Variable value : nat -> matrix.
(** One is enough, unless runs may either end or go on. *)
Variable enclosures : nat -> list enclosure.

Definition in_box (k : nat) (x : vector) : Prop :=
  forall i, (i < d)%nat -> - radius k i <= x i - centre k i <= radius k i.

(** [(1, e)], where [x = centre + radius * e]. A radius of 0 gives [e = 0]. *)
Definition position (k : nat) (x : vector) : vector :=
  fun i => match i with O => 1 | S j => (x j - centre k j) / radius k j end.

Lemma position_symbols k x : in_box k x -> symbols (S d) (position k x).
Proof.
  intros within. split; [lia | split; [reflexivity|]]. intros [|i] index; simpl; [lra|].
  specialize (within i ltac:(lia)). destruct (Req_dec (radius k i) 0) as [zero|].
  - replace (x i - centre k i) with 0; lra.
  - assert (radius k i * ((x i - centre k i) / radius k i) = x i - centre k i) by (field; assumption).
    assert (0 < radius k i) by lra. split; nra.
Qed.

Definition next_position (k : nat) (w : enclosure) : matrix :=
  fun a i => match a with O => one i | S j => (next_form w j i - centre (S k) j * one i) / radius (S k) j end.

Definition cost_to_come (k : nat) (w : enclosure) : matrix :=
  with_facts (facts w)
    (if goes_on w then plus (cost w) (discount s) (compose (S d) (value (S k)) (next_position k w)) else cost w).

(** At the symbols [z], [w] describes the move from [x] to [y] that earns [r]. *)
Record describes (k : nat) (w : enclosure) (z x : vector) (r : R) (y : vector) : Prop := {
  true_symbols : symbols (entries w) z;
  true_state : forall i, (i < S d)%nat -> z i = position k x i;
  true_cost : - r <= quad (entries w) (cost w) z;
  true_next : goes_on w = true -> forall i, (i < d)%nat -> y i = dot (entries w) (next_form w i) z;
  true_facts : Forall (fact (entries w) z) (facts w)
}.

Lemma next_position_sound k w z x r y : describes k w z x r y -> goes_on w = true ->
  forall a, (a < S d)%nat -> dot (entries w) (next_position k w a) z = position (S k) y a.
Proof.
  intros [all _ _ next _] on [|j] index; [exact (dot_one _ _ all)|]. simpl.
  transitivity (/ radius (S k) j * (dot (entries w) (next_form w j) z + - centre (S k) j * dot (entries w) one z)).
  - unfold dot. rewrite <- sum_scale, <- sum_plus, <- sum_scale. apply sum_ext; intros; simpl; lra.
  - rewrite dot_one, next by (assumption || lia). lra.
Qed.

Definition worth (k : nat) (x : vector) : R := - quad (S d) (value k) (position k x).

Theorem quadratic_backup k w z x r y :
  describes k w z x r y -> reduces (entries w) (cost_to_come k w) (S d) (value k) ->
  worth k x <= r + (if goes_on w then discount s * worth (S k) y else 0).
Proof.
  intros move reduced. pose proof (next_position_sound _ _ _ _ _ _ move) as next.
  destruct move as [all state paid _ hold].
  pose proof (Rle_trans _ _ _ (facts_sound _ _ _ _ hold) (reduces_sound _ _ _ _ _ reduced all)) as bound.
  rewrite (quad_ext _ _ _ _ state) in bound. unfold worth. destruct (goes_on w); [|lra].
  rewrite quad_plus, quad_compose, (quad_ext _ _ _ _ (next eq_refl)) in bound. lra.
Qed.

Hypothesis endings_enclosed : forall k x r t y, known k x -> moves s k x r t y -> is_last s k t ->
  exists w z, In w (enclosures k) /\ goes_on w = false /\ describes k w z x r y.
Hypothesis moves_enclosed : forall k x r y, known k x -> moves s k x r false y -> (S k < horizon s)%nat ->
  known (S k) y /\ exists w z, In w (enclosures k) /\ goes_on w = true /\ describes k w z x r y.
Hypothesis backed_up : forall k w, In w (enclosures k) -> reduces (entries w) (cost_to_come k w) (S d) (value k).

Theorem quadratics_bound k : bounds s k (known k) (worth k).
Proof.
  intros x rewards within r.
  apply (backups_sound s (fun k x v => known k x /\ v = worth k x)) with k x; auto; clear k x rewards within r.
  - intros k x v r t y (within & ->) move last.
    destruct (endings_enclosed _ _ _ _ _ within move last) as (w & z & listed & ends & described).
    pose proof (quadratic_backup _ _ _ _ _ _ described (backed_up _ _ listed)). rewrite ends in *. lra.
  - intros k x v r y (within & ->) move more.
    destruct (moves_enclosed _ _ _ _ within move more) as (next & w & z & listed & on & described).
    pose proof (quadratic_backup _ _ _ _ _ _ described (backed_up _ _ listed)). rewrite on in *. eauto.
Qed.

(** At step 0 the state's symbols go too, and a constant is left. *)
Theorem quadratic_return_bound last :
  (forall x, known 0 x -> in_box 0 x) -> reduces (S d) (value 0) 1 last ->
  bounds s 0 (known 0) (fun _ => - last O O).
Proof.
  intros boxed reduced x rewards within r. eapply Rle_trans; [|exact (quadratics_bound _ _ _ within r)].
  apply Ropp_le_contravar. eapply Rle_trans; [apply (reduces_sound _ _ _ _ _ reduced), position_symbols; auto|].
  unfold quad; simpl; lra.
Qed.

End Backup.
